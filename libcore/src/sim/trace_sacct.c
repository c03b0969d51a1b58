#include "sim/trace_sacct.h"

#include "base/dates.h"
#include "base/sorted.h"
#include "sim/slurm_tres.h"
#include "sim/trace_time.h"

#include <math.h>
#include <string.h>

#define FORMAT "JobID,Account,User,Submit,Eligible,Start,End,Elapsed,Timelimit,AllocTRES,State"
#define UNKNOWN (-1)

enum {
    JOB,
    ACCOUNT,
    USER,
    SUBMIT,
    ELIGIBLE,
    START,
    END,
    ELAPSED,
    LIMIT,
    STATE,
    ALLOCATED,
    REQUESTED,
    CORES,
    NODES,
    MEMORY,
    KNOWN
};

/* The titles that can stand for each column, the best first. */
static const char *const TITLES[KNOWN][3] = {
    [JOB] = {"JobID", "JobIDRaw"},
    [ACCOUNT] = {"Account", "Group", "User"},
    [USER] = {"User", "UID"},
    [SUBMIT] = {"Submit", "Eligible"},
    [ELIGIBLE] = {"Eligible"},
    [START] = {"Start"},
    [END] = {"End"},
    [ELAPSED] = {"ElapsedRaw", "Elapsed"},
    [LIMIT] = {"Timelimit", "TimelimitRaw"},
    [STATE] = {"State"},
    [ALLOCATED] = {"AllocTRES"},
    [REQUESTED] = {"ReqTRES"},
    [CORES] = {"AllocCPUS", "NCPUS", "ReqCPUS"},
    [NODES] = {"AllocNodes", "NNodes", "ReqNodes"},
    [MEMORY] = {"ReqMem"},
};

/* sacct quotes nothing, so these may have the separator in them. */
static const char *const FREE_TEXT[] = {"JobName",      "Constraints",   "Comment",
                                        "AdminComment", "SystemComment", "Extra",
                                        "SubmitLine",   "WorkDir"};

/* A resource class that is looked up when the first job needs it. */
typedef struct {
    const char *name;
    bool is_found, counts;
    size_t class;
} resource;

typedef struct {
    fs_table *table;
    size_t columns[KNOWN];
    size_t first_text, last_text; /* columns of free text; the first is FS_ABSENT without any */
    resource cores, memory, gpus;
    fs_name_table runs; /* by start and id; their numbers are those of the requests */
    size_t still_running;
    double first_end;
    const char *users_job; /* the id of the last job, if that had a user */
} reader;

static size_t find_column(const fs_csv *header, size_t known)
{
    size_t column = FS_ABSENT;
    for (size_t i = 0; column == FS_ABSENT && i < FS_COUNT(*TITLES) && TITLES[known][i]; i++)
        column = fs_header_find(header, TITLES[known][i]);
    return column;
}

bool fs_sacct_is_header(const fs_csv *record)
{
    size_t found = 0;
    for (size_t known = 0; known < KNOWN; known++)
        found += known != USER && known != ELIGIBLE && find_column(record, known) != FS_ABSENT;
    return found >= 3 && fs_header_find(record, "lifetime") == FS_ABSENT &&
           fs_header_find(record, "project") == FS_ABSENT;
}

static bool has(const reader *it, size_t known)
{
    return it->columns[known] != FS_ABSENT;
}

static const char *missing_column(const reader *it)
{
    static const size_t needed[] = {JOB, ACCOUNT, SUBMIT};
    for (size_t i = 0; i < FS_COUNT(needed); i++)
        if (!has(it, needed[i]))
            return TITLES[needed[i]][0];
    if (!has(it, ELAPSED) && !(has(it, START) && has(it, END)))
        return "Elapsed";
    return has(it, ALLOCATED) || has(it, REQUESTED) || has(it, CORES) ? NULL : "AllocTRES";
}

static bool find_columns(reader *it)
{
    const fs_csv *header = &it->table->header;
    for (size_t known = 0; known < KNOWN; known++)
        it->columns[known] = find_column(header, known);
    for (size_t i = 0; i < FS_COUNT(FREE_TEXT); i++) {
        size_t column = fs_header_find(header, FREE_TEXT[i]);
        it->first_text = FS_MIN(it->first_text, column);
        if (column != FS_ABSENT)
            it->last_text = FS_MAX(it->last_text, column);
    }
    const char *missing = missing_column(it);
    return !missing ||
           FS_TRACE_FAIL(it->table->trace,
                         "the header has no column %s; run sacct with --format=" FORMAT, missing);
}

/* Drops the fields that separators in free text have added, if it is clear which those are. */
static bool align_fields(const reader *it)
{
    fs_csv *row = &it->table->csv;
    const fs_csv *header = &it->table->header;
    if (row->total <= header->total || it->first_text == FS_ABSENT || row->total > FS_MAX_COLUMNS)
        return row->count <= header->count;
    for (size_t known = 0; known < KNOWN; known++)
        if (it->columns[known] > it->first_text && it->columns[known] < it->last_text)
            return false;
    size_t surplus = row->total - header->total;
    for (size_t column = it->last_text + 1; column < header->total; column++)
        row->fields[column] = row->fields[column + surplus];
    row->count = header->count;
    return true;
}

static const char *field(const reader *it, size_t known)
{
    return fs_table_field(it->table, it->columns[known]);
}

static void fault(const reader *it, size_t known, const char *cause)
{
    fs_table_fault(it->table, it->columns[known], cause);
}

static bool is_unset(const char *text)
{
    static const char *const words[] = {"",       "None", "Unknown", "UNLIMITED", "Partition_Limit",
                                        "INVALID"};
    for (size_t i = 0; i < FS_COUNT(words); i++)
        if (fs_same_word(text, words[i]))
            return true;
    return false;
}

static double moment_at(const reader *it, size_t known)
{
    const char *text = field(it, known);
    double value = 0;
    if (is_unset(text))
        return UNKNOWN;
    if ((fs_trace_date(it->table->trace, text, &value) || fs_trace_number(text, '.', &value)) &&
        value >= FS_FIRST_UNIX_TIME && value <= FS_MAX_TRACE_SECONDS)
        return value;
    fault(it, known, "not a date such as 2027-01-31T09:00:00");
    return UNKNOWN;
}

/* A plain number is read only from a column such as ElapsedRaw, in units of `raw_unit` seconds. */
static double length_at(const reader *it, size_t known, const char *raw_title, double raw_unit)
{
    const char *text = field(it, known);
    double value = 0;
    if (is_unset(text))
        return UNKNOWN;
    bool is_raw = fs_title_is(it->table->header.fields[it->columns[known]], raw_title);
    bool is_read =
        is_raw ? fs_trace_number(text, '.', &value) : fs_clock_time_parse(text, true, &value);
    value *= is_raw ? raw_unit : 1;
    if (is_read && value >= 0 && value <= FS_MAX_TRACE_SECONDS)
        return value;
    fault(it, known, is_raw ? "not a number from 0" : "not a time such as 1-02:30:00");
    return UNKNOWN;
}

static bool state_is(const reader *it, const char *state)
{
    const char *text = field(it, STATE);
    for (; *state && fs_upper(*text) == *state; state++)
        text++;
    return !*state;
}

/* Older releases of Slurm give a job that was cancelled in the queue a start, equal to its end. */
static bool never_ran(const reader *it, double start, double run_time)
{
    return run_time <= 0 && ((has(it, START) && start == UNKNOWN) ||
                             (has(it, ALLOCATED) && !*field(it, ALLOCATED)) ||
                             state_is(it, "PENDING") || state_is(it, "CANCELLED"));
}

static fs_tres size_of_job(const reader *it)
{
    size_t list = *field(it, ALLOCATED) || !has(it, REQUESTED) ? ALLOCATED : REQUESTED;
    fs_tres job;
    if (!fs_tres_read(field(it, list), &job))
        fault(it, list, "not a list such as cpu=8,mem=32G,node=1");
    if (job.cores == 0 && !fs_tres_count(field(it, CORES), &job.cores))
        fault(it, CORES, "not a number from 0");
    if (job.nodes == 0 && !fs_tres_count(field(it, NODES), &job.nodes))
        fault(it, NODES, "not a number from 0");
    if (job.mebibytes == 0 && !fs_tres_memory(field(it, MEMORY), &job))
        fault(it, MEMORY, "not a size such as 32G");
    if (job.cores < 1)
        fault(it, has(it, CORES) ? CORES : list, "no cores");
    if (job.nodes > FS_MAX_WAITING_SERVERS)
        fault(it, has(it, NODES) ? NODES : list, "too many nodes");
    job.nodes = fmax(ceil(job.nodes), 1);
    return job;
}

static bool add_amount(fs_trace *trace, resource *kind, double amount, fs_amounts *out)
{
    fs_classes *classes = &trace->snapshot->classes;
    if (amount <= 0)
        return true;
    if (!kind->is_found && !(fs_node_class(FS_KEY(&(fs_node){.arena = trace->arena}, kind->name),
                                           classes, &kind->class) &&
                             fs_trace_counts_class(trace, kind->class, &kind->counts)))
        return false;
    kind->is_found = true;
    if (kind->counts)
        out->items[out->count++] = (fs_amount){kind->name, kind->class, (int64_t)ceil(amount)};
    return true;
}

/* sacct gives only the sums, so the nodes are taken to be equal. */
static bool divide_among_servers(reader *it, const fs_tres *job, fs_request *request)
{
    fs_trace *trace = it->table->trace;
    fs_amounts *each = &request->spec.resources;
    request->count = (int64_t)job->nodes;
    each->items = FS_NEW(trace->arena, fs_amount, 3);
    if (!each->items || !add_amount(trace, &it->cores, job->cores / job->nodes, each) ||
        !add_amount(trace, &it->memory, job->mebibytes / job->nodes, each) ||
        !add_amount(trace, &it->gpus, job->gpus / job->nodes, each))
        return false;
    FS_SORT(each->items, each->count);
    return true;
}

/* Exports of adjoining periods both have the jobs that ran across the boundary. */
static bool merge_with_earlier(fs_trace *trace, fs_arrival *earlier, double run_time)
{
    earlier->lifetime = fmax(earlier->lifetime, run_time);
    if (earlier->time_limit)
        earlier->time_limit = FS_MAX(earlier->time_limit, (int64_t)ceil(run_time));
    return fs_trace_skip(trace, "the job is listed twice", NULL);
}

/* Until it was eligible, a job was held, or waited for its begin time or for another job. A job
 * that has been requeued may show the time at which it was eligible for a later run. */
static double arrival_of(const reader *it, double start)
{
    double submit = moment_at(it, SUBMIT);
    double eligible = moment_at(it, ELIGIBLE);
    return start != UNKNOWN && eligible > start ? submit : fmax(submit, eligible);
}

static bool read_job(reader *it)
{
    fs_table *table = it->table;
    fs_request *request = fs_trace_begin(table->trace);
    double start = moment_at(it, START);
    double submit = arrival_of(it, start);
    double end = moment_at(it, END);
    /* The dates are local, so their difference is wrong when the clocks change. */
    double run_time = length_at(it, ELAPSED, "ElapsedRaw", 1);
    if (run_time == UNKNOWN && start != UNKNOWN && end >= start)
        run_time = end - start;
    double limit = length_at(it, LIMIT, "TimelimitRaw", 60);
    if (submit == UNKNOWN)
        fault(it, SUBMIT, "no submit time");
    if (never_ran(it, start, run_time))
        fs_table_fault(table, FS_ABSENT, "the job never ran");
    if (run_time == UNKNOWN)
        fault(it, has(it, ELAPSED) ? ELAPSED : END, "no run time");
    fs_tres job = size_of_job(it);
    if (!fs_table_name(table, it->columns[ACCOUNT], &request->spec.project) ||
        !fs_table_name(table, it->columns[USER], &request->spec.user))
        return false;
    if (!*request->spec.project) /* a cluster without accounts */
        request->spec.project = request->spec.user;
    if (!*request->spec.project)
        fault(it, ACCOUNT, "no account");
    if (!*field(it, JOB))
        fault(it, JOB, "no job id");
    if (table->fault)
        return fs_table_skip(table);

    size_t number;
    if (!fs_name_table_add(&it->runs, (size_t)fmax(submit, start), field(it, JOB), &number))
        return merge_with_earlier(table->trace, &table->trace->arrivals[number], run_time);
    it->first_end = fmin(it->first_end, fmax(submit, start) + run_time);
    it->still_running += (has(it, END) && end == UNKNOWN) || state_is(it, "RUNNING");
    /* Slurm lets a job overrun its limit a little. */
    return divide_among_servers(it, &job, request) &&
           fs_trace_add(table->trace, submit, run_time, limit > 0 ? fmax(limit, run_time) : 0);
}

/* A spreadsheet saves the step 101.0 as 101. It still follows its job, and has no user. */
static bool is_step(const reader *it)
{
    const char *id = field(it, JOB);
    return strchr(id, '.') ||
           (it->users_job && !*field(it, USER) && strcmp(id, it->users_job) == 0);
}

static bool read_row(void *context)
{
    reader *it = context;
    bool is_aligned = align_fields(it);
    if (is_step(it))
        return true;
    it->users_job = *field(it, USER) ? field(it, JOB) : NULL;
    return is_aligned ? read_job(it)
                      : fs_trace_skip(it->table->trace, "more fields than the header has", NULL);
}

/* The usual class, unless the hosts have only the other. */
static resource choose_class(const fs_trace *trace, const char *usual, const char *other)
{
    const fs_classes *classes = &trace->snapshot->classes;
    int64_t largest;
    bool is_other = !fs_trace_has_class(trace, fs_class_find(classes, usual), &largest) &&
                    fs_trace_has_class(trace, fs_class_find(classes, other), &largest);
    return (resource){.name = is_other ? other : usual};
}

/* sacct lists the jobs that had not ended when its period began, however old they are. So that was
 * not long before the first end, and a few jobs that came over a day earlier are not of the period.
 */
static bool set_early_jobs_apart(fs_trace *trace, double first_end)
{
    size_t count = trace->snapshot->request_count;
    size_t early = 0;
    for (size_t i = 0; i < count; i++)
        early += trace->arrivals[i].submit < first_end - FS_DAY;
    if (!early || 2 * early >= count)
        return true;
    trace->early_count = early;
    return fs_trace_warn(trace,
                         json_sprintf("%zu job(s) came long before the others ended; use and "
                                      "shares are measured from the next arrival",
                                      early));
}

bool fs_sacct_read(fs_table *table)
{
    fs_trace *trace = table->trace;
    reader it = {.table = table,
                 .first_text = FS_ABSENT,
                 .first_end = INFINITY,
                 .cores = choose_class(trace, "VCPU", "PCPU"),
                 .memory = {.name = "MEMORY_MB"},
                 .gpus = choose_class(trace, "PGPU", "VGPU")};
    bool takes_policys_zone = !trace->zone && trace->sacct_zone;
    if (takes_policys_zone)
        trace->zone = trace->sacct_zone;
    table->csv.has_plain_quotes = table->csv.separator == '|';
    if (!fs_table_read_header(table) || !find_columns(&it) ||
        !fs_name_table_init(&it.runs, trace->most_rows, trace->arena) ||
        !fs_table_read_rows(table, read_row, &it) || !set_early_jobs_apart(trace, it.first_end))
        return false;
    if (takes_policys_zone && trace->has_local_dates &&
        !fs_trace_warn(trace,
                       json_sprintf("the dates of sacct are read in %s, as the policy's bookings "
                                    "are; give --time-zone if the cluster is in another zone",
                                    trace->zone->name)))
        return false;
    return !it.still_running ||
           fs_trace_warn(
               trace,
               json_sprintf("%zu job(s) had not ended, and last as long as they had run by then",
                            it.still_running));
}
