#include "sim/trace_csv.h"

#include "base/dates.h"
#include "base/sorted.h"
#include "sim/trace_time.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* The numbers that a spreadsheet has for the days from 2009 to 2050. */
#define FIRST_SERIAL_DAY 40000
#define LAST_SERIAL_DAY 55000

enum { SUBMIT, LIFETIME, PROJECT, USER, COUNT, PRICE_FACTOR, PREEMPTIBLE, TIME_LIMIT, KNOWN };
static const char *const KNOWN_COLUMNS[KNOWN] = {
    "submit", "lifetime", "project", "user", "count", "price_factor", "preemptible", "time_limit"};

typedef struct {
    const char *name;
    size_t class, column;
} class_column;

typedef struct {
    fs_table *table;
    size_t columns[KNOWN];
    size_t class_count;
    class_column classes[FS_MAX_COLUMNS];
    size_t ambiguous; /* a column of the present row, or FS_ABSENT */
    bool has_dates, has_seconds_from_0;
} reader;

static size_t known_column(const char *title)
{
    size_t known = 0;
    while (known < KNOWN && !fs_title_is(title, KNOWN_COLUMNS[known]))
        known++;
    return known;
}

bool fs_csv_is_header(const fs_csv *record)
{
    size_t known = 0;
    for (size_t i = 0; i < FS_MIN(record->count, FS_MAX_COLUMNS); i++)
        known += known_column(record->fields[i]) < KNOWN;
    return known >= 2;
}

/* Turns a title such as "Memory MB" into the class that it stands for, if there is one. */
static void join_words(char *title)
{
    char joined[FS_MAX_NAME + 1];
    snprintf(joined, sizeof joined, "%s", title);
    for (char *gap = joined; (gap = strpbrk(gap, " -"));)
        *gap = '_';
    if (fs_class_is_known(joined))
        memcpy(title, joined, strlen(joined) + 1);
}

static bool is_in_capitals(const char *name)
{
    return *name >= 'A' && !name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
}

static bool add_class(reader *it, size_t column)
{
    fs_trace *trace = it->table->trace;
    fs_classes *classes = &trace->snapshot->classes;
    char *title = it->table->header.fields[column];
    char label[FS_LABEL_SIZE];
    join_words(title);
    if (!fs_class_is_known(title) && !is_in_capitals(title))
        return !*title ||
               fs_trace_warn(trace, json_sprintf("column %s is ignored: its name is not known, and "
                                                 "not in capitals",
                                                 fs_table_label(it->table, column, label)));
    size_t class;
    bool counts;
    if (!fs_node_class(FS_KEY(&(fs_node){.arena = trace->arena}, title), classes, &class) ||
        !fs_trace_counts_class(trace, class, &counts))
        return false;
    if (counts)
        it->classes[it->class_count++] = (class_column){classes->names[class], class, column};
    return true;
}

static bool find_columns(reader *it)
{
    const fs_trace *trace = it->table->trace;
    const fs_csv *header = &it->table->header;
    for (size_t known = 0; known < KNOWN; known++)
        it->columns[known] = fs_header_find(header, KNOWN_COLUMNS[known]);
    for (size_t column = 0; column < header->count; column++) {
        size_t known = known_column(header->fields[column]);
        if (known == KNOWN && !add_class(it, column))
            return false;
        if (known < KNOWN && it->columns[known] != column)
            return FS_TRACE_FAIL(trace, "the header has %s twice", KNOWN_COLUMNS[known]);
    }
    for (size_t known = 0; known <= PROJECT; known++)
        if (it->columns[known] == FS_ABSENT)
            return FS_TRACE_FAIL(trace, "the header has no column %s", KNOWN_COLUMNS[known]);
    const char *twice = FS_SORT(it->classes, it->class_count);
    if (twice)
        return FS_TRACE_FAIL(trace, "the header has %s twice", twice);
    return it->class_count ||
           FS_TRACE_FAIL(trace, "none of the %zu columns is a resource class, such as VCPU",
                         header->count);
}

/* "1,792" may have a decimal comma or a thousands separator. So may "1.792" beside semicolons. */
static bool is_ambiguous(const char *field, char separator)
{
    size_t before = strspn(field, "0123456789");
    bool is_doubtful = field[before] == ',' || (field[before] == '.' && separator == ';');
    return is_doubtful && before >= 1 && before <= 3 && *field != '0' &&
           strspn(field + before + 1, "0123456789") == 3;
}

/* Copies a number without the spaces, of any kind, that stand between its thousands. */
static const char *close_gaps(const char *field, char closed[FS_MAX_NAME])
{
    static const char *const gaps[] = {" ", "\xC2\xA0", "\xE2\x80\xAF"};
    size_t length = 0;
    while (*field && length + 1 < FS_MAX_NAME) {
        closed[length++] = *field++;
        for (size_t i = 0; i < FS_COUNT(gaps) && fs_is_digit(closed[length - 1]); i++) {
            size_t gap = strlen(gaps[i]);
            if (!strncmp(field, gaps[i], gap) && strspn(field + gap, "0123456789") == 3)
                field += gap;
        }
    }
    closed[length] = '\0';
    return closed;
}

static bool read_number(reader *it, size_t column, double *out)
{
    const char *field = fs_table_field(it->table, column);
    if (is_ambiguous(field, it->table->csv.separator))
        it->ambiguous = FS_MIN(it->ambiguous, column);
    char mark = strchr(field, ',') ? ',' : '.';
    char closed[FS_MAX_NAME];
    return fs_trace_number(field, mark, out) ||
           fs_trace_number(close_gaps(field, closed), mark, out);
}

static double checked(reader *it, size_t column, bool is_read, double value, double most,
                      const char *fault)
{
    if (is_read && value >= 0 && value <= most)
        return value;
    fs_table_fault(it->table, column, fault);
    return 0;
}

static double number_at(reader *it, size_t column, double absent, double most, const char *fault)
{
    double value = absent;
    bool is_read = !*fs_table_field(it->table, column) || read_number(it, column, &value);
    return checked(it, column, is_read, value, most, fault);
}

static int64_t whole_at(reader *it, size_t column, int64_t least, double most, const char *fault)
{
    double value = number_at(it, column, (double)least, most, fault);
    if (value != floor(value) || value < (double)least)
        fs_table_fault(it->table, column, fault);
    return (int64_t)value;
}

/* Seconds, or a time such as "90m" or "1-02:00:00". */
static double length_at(reader *it, size_t column, double absent, const char *fault)
{
    const char *field = fs_table_field(it->table, column);
    if (!*field || fs_same_word(field, "unlimited"))
        return absent;
    double value = 0;
    int64_t seconds = 0;
    bool is_read = read_number(it, column, &value) || fs_clock_time_parse(field, false, &value);
    if (!is_read && (is_read = fs_duration_parse(field, &seconds)))
        value = (double)seconds;
    return checked(it, column, is_read, value, FS_MAX_TRACE_SECONDS, fault);
}

static double submit_at(reader *it, size_t column)
{
    double value = 0;
    bool is_number = read_number(it, column, &value);
    bool is_date =
        !is_number && fs_trace_date(it->table->trace, fs_table_field(it->table, column), &value);
    it->has_dates |= is_date;
    it->has_seconds_from_0 |= is_number && value >= 0 && value < FS_FIRST_UNIX_TIME;
    return checked(it, column, is_number || is_date, value, FS_MAX_TRACE_SECONDS,
                   "submit is not a number of seconds from 0, or a date such as 2027-01-31T09:00");
}

static bool flag_at(reader *it, size_t column)
{
    static const char *const words[] = {"", "true", "false", "yes", "no", "1", "0"};
    for (size_t i = 0; i < FS_COUNT(words); i++)
        if (fs_same_word(fs_table_field(it->table, column), words[i]))
            return i % 2;
    fs_table_fault(it->table, column, "preemptible is neither true nor false");
    return false;
}

/* In the class's own unit, or a size such as "16 GiB". */
static int64_t amount_at(reader *it, const class_column *class)
{
    static const char fault[] = "an amount is not a whole number from 0";
    const char *field = fs_table_field(it->table, class->column);
    size_t length = strspn(field, "0123456789.");
    int64_t unit = fs_unit_mebibytes(field + length + strspn(field + length, " "));
    int64_t own_unit = unit ? fs_class_mebibytes(class->name) : 0;
    if (!own_unit)
        return whole_at(it, class->column, 0, FS_MAX_AMOUNT, fault);
    char number[FS_MAX_NAME];
    double value = 0;
    snprintf(number, sizeof number, "%.*s", (int)FS_MIN(length, sizeof number), field);
    if (is_ambiguous(field, it->table->csv.separator))
        it->ambiguous = FS_MIN(it->ambiguous, class->column);
    bool is_read = fs_trace_number(number, '.', &value);
    return (int64_t)checked(it, class->column, is_read,
                            ceil(value * (double)unit / (double)own_unit), FS_MAX_AMOUNT, fault);
}

static bool read_resources(reader *it, fs_amounts *out)
{
    fs_amount found[FS_MAX_CLASSES];
    for (const class_column *each = it->classes; each < it->classes + it->class_count; each++) {
        int64_t value = amount_at(it, each);
        if (value)
            found[out->count++] = (fs_amount){each->name, each->class, value};
    }
    if (!out->count)
        fs_table_fault(it->table, FS_ABSENT, "no resources");
    out->items = FS_NEW(it->table->trace->arena, fs_amount, out->count);
    return out->items && memcpy(out->items, found, out->count * sizeof *found);
}

/* A guess at these would change the whole result, so they are not just skipped. */
static bool check_is_clear(const reader *it)
{
    const fs_table *table = it->table;
    if (it->ambiguous != FS_ABSENT)
        return FS_TRACE_FAIL(table->trace,
                             "\"%.40s\" may have a thousands separator or a decimal mark; save "
                             "column %s without thousands separators",
                             fs_table_field(table, it->ambiguous),
                             table->header.fields[it->ambiguous]);
    return !(it->has_dates && it->has_seconds_from_0) ||
           FS_TRACE_FAIL(table->trace,
                         "column %s has both dates and seconds from 0; use one of them",
                         table->header.fields[it->columns[SUBMIT]]);
}

static bool read_row(void *context)
{
    reader *it = context;
    fs_table *table = it->table;
    const size_t *at = it->columns;
    fs_request *request = fs_trace_begin(table->trace);
    fs_server_spec *spec = &request->spec;
    if (table->csv.count > table->header.count)
        fs_table_fault(table, table->csv.count - 1, "more fields than the header has");
    double submit = submit_at(it, at[SUBMIT]);
    double lifetime =
        length_at(it, at[LIFETIME], INFINITY, "lifetime is not a number of seconds from 0");
    double time_limit =
        length_at(it, at[TIME_LIMIT], 0, "time_limit is not a number of seconds from 0");
    request->count =
        whole_at(it, at[COUNT], 1, FS_MAX_WAITING_SERVERS, "count is not a whole number from 1");
    spec->price_factor =
        llround(FS_MILLION * number_at(it, at[PRICE_FACTOR], 1, FS_MAX_PRICE_FACTOR,
                                       "price_factor is not a number from 0"));
    spec->preemptible = flag_at(it, at[PREEMPTIBLE]);
    if (!read_resources(it, &spec->resources) ||
        !fs_table_name(table, at[PROJECT], &spec->project) ||
        !fs_table_name(table, at[USER], &spec->user) || !check_is_clear(it))
        return false;
    if (!*spec->project)
        fs_table_fault(table, at[PROJECT], "no project");
    return table->fault ? fs_table_skip(table)
                        : fs_trace_add(table->trace, submit, lifetime, time_limit);
}

static bool warn_of_serial_days(const fs_trace *trace)
{
    size_t count = trace->snapshot->request_count;
    for (const fs_arrival *each = trace->arrivals; each < trace->arrivals + count; each++)
        if (each->submit < FIRST_SERIAL_DAY || each->submit > LAST_SERIAL_DAY)
            return true;
    return !count ||
           fs_trace_warn(
               trace,
               json_string("column submit is read as seconds, but looks like a spreadsheet's "
                           "numbers for dates; if so, save it as dates such as 2027-01-31T09:00"));
}

bool fs_csv_read(fs_table *table)
{
    reader it = {.table = table, .ambiguous = FS_ABSENT};
    return fs_table_read_header(table) && find_columns(&it) &&
           fs_table_read_rows(table, read_row, &it) && warn_of_serial_days(table->trace);
}
