/* nova_fairshare._core: converts values for libcore and raises its errors. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "fairshare.h"

#include <string.h>

#define POLICY_CAPSULE "nova_fairshare._core.policy"

static PyObject *raise_error(const fs_error *error)
{
    if (error->kind == FS_ERROR_MEMORY)
        return PyErr_NoMemory();
    if (error->kind == FS_ERROR_STOPPED)
        return NULL; /* with the exception that stopped it */
    /* The text may quote bytes that are not UTF-8, or end inside a character. */
    PyObject *text = PyUnicode_DecodeUTF8(error->text, (Py_ssize_t)strlen(error->text), "replace");
    if (text) {
        PyErr_SetObject(PyExc_ValueError, text);
        Py_DECREF(text);
    }
    return NULL;
}

/* Converters for "O&". */

static int to_policy(PyObject *object, void *out)
{
    const fs_policy *policy = PyCapsule_GetPointer(object, POLICY_CAPSULE);
    *(const fs_policy **)out = policy;
    return policy != NULL;
}

static int to_text(PyObject *object, void *out)
{
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(object, &bytes, &size) < 0)
        return 0;
    *(fs_text *)out = (fs_text){bytes, (size_t)size};
    return 1;
}

static void destroy_policy(PyObject *capsule)
{
    fs_policy_destroy(PyCapsule_GetPointer(capsule, POLICY_CAPSULE));
}

static PyObject *read_policy(PyObject *Py_UNUSED(module), PyObject *args)
{
    fs_text json;
    fs_text zones = {"{}", 2};
    fs_error error;
    if (!PyArg_ParseTuple(args, "O&|O&", to_text, &json, to_text, &zones))
        return NULL;
    fs_policy *policy = fs_policy_create_with_zones(json, zones, &error);
    if (!policy)
        return raise_error(&error);
    PyObject *capsule = PyCapsule_New(policy, POLICY_CAPSULE, destroy_policy);
    if (!capsule)
        fs_policy_destroy(policy);
    return capsule;
}

static PyObject *pool_of(PyObject *Py_UNUSED(module), PyObject *args)
{
    const fs_policy *policy;
    PyObject *aggregates;
    if (!PyArg_ParseTuple(args, "O&O!", to_policy, &policy, &PyTuple_Type, &aggregates))
        return NULL;
    Py_ssize_t count = PyTuple_Size(aggregates);
    const char **names = PyMem_Malloc((size_t)count * sizeof *names);
    if (!names)
        return PyErr_NoMemory();
    Py_ssize_t done = 0;
    while (done < count && PyArg_Parse(PyTuple_GetItem(aggregates, done), "s", &names[done]))
        done++;
    const char *pool = done == count ? fs_policy_pool_of(policy, names, (size_t)count) : NULL;
    PyMem_Free(names);
    return pool ? PyUnicode_FromString(pool) : NULL;
}

static PyObject *group_of(PyObject *Py_UNUSED(module), PyObject *args)
{
    const fs_policy *policy;
    const char *project;
    if (!PyArg_ParseTuple(args, "O&s", to_policy, &policy, &project))
        return NULL;
    return Py_BuildValue("z", fs_policy_group_of(policy, project));
}

static PyObject *parent_of(PyObject *Py_UNUSED(module), PyObject *args)
{
    const fs_policy *policy;
    const char *group;
    if (!PyArg_ParseTuple(args, "O&s", to_policy, &policy, &group))
        return NULL;
    return Py_BuildValue("z", fs_policy_parent_of(policy, group));
}

static PyObject *has_time_limits(PyObject *Py_UNUSED(module), PyObject *args)
{
    const fs_policy *policy;
    if (!PyArg_ParseTuple(args, "O&", to_policy, &policy))
        return NULL;
    return PyBool_FromLong(fs_policy_has_time_limits(policy));
}

static PyObject *has_idleness(PyObject *Py_UNUSED(module), PyObject *args)
{
    const fs_policy *policy;
    if (!PyArg_ParseTuple(args, "O&", to_policy, &policy))
        return NULL;
    return Py_BuildValue("NN", PyBool_FromLong(fs_policy_has_idle(policy)),
                         PyBool_FromLong(fs_policy_has_keep_shelved(policy)));
}

static PyObject *default_max_wait(PyObject *Py_UNUSED(module), PyObject *args)
{
    const fs_policy *policy;
    if (!PyArg_ParseTuple(args, "O&", to_policy, &policy))
        return NULL;
    return PyLong_FromLongLong(fs_policy_default_max_wait(policy));
}

static PyObject *decay(PyObject *Py_UNUSED(module), PyObject *args)
{
    const fs_policy *policy;
    const char *pool;
    double average;
    double use;
    double seconds;
    if (!PyArg_ParseTuple(args, "O&sddd", to_policy, &policy, &pool, &average, &use, &seconds))
        return NULL;
    return PyFloat_FromDouble(fs_policy_decay(policy, pool, average, use, seconds));
}

static PyObject *duration(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *text;
    int64_t seconds;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    if (!fs_duration_parse(text, &seconds))
        return PyErr_Format(PyExc_ValueError, "not a time such as 90, 10m, 6h or 7d");
    if (strchr(text, 'M'))
        return PyErr_Format(PyExc_ValueError,
                            "ambiguous: write m for minutes, or give months in days");
    return PyLong_FromLongLong(seconds);
}

static PyObject *take_answer(char *answer, const fs_error *error)
{
    if (!answer)
        return raise_error(error);
    PyObject *bytes = PyBytes_FromString(answer);
    free(answer);
    return bytes;
}

static PyObject *plan(PyObject *Py_UNUSED(module), PyObject *args)
{
    const fs_policy *policy;
    fs_text snapshot;
    fs_error error;
    if (!PyArg_ParseTuple(args, "O&O&", to_policy, &policy, to_text, &snapshot))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    char *answer = fs_plan(policy, snapshot, &error);
    PyEval_RestoreThread(thread);
    return take_answer(answer, &error);
}

/* Keeps the GIL: the call is short, and its caller holds the ledger's lock. */
static PyObject *admit(PyObject *Py_UNUSED(module), PyObject *args)
{
    const fs_policy *policy;
    fs_text snapshot;
    fs_text offer;
    fs_error error;
    if (!PyArg_ParseTuple(args, "O&O&O&", to_policy, &policy, to_text, &snapshot, to_text, &offer))
        return NULL;
    return take_answer(fs_admit(policy, snapshot, offer, &error), &error);
}

typedef char *decider(const fs_policy *, fs_text, fs_text, fs_error *);

static PyObject *ask(PyObject *args, decider *decide)
{
    const fs_policy *policy;
    fs_text snapshot;
    fs_text question;
    fs_error error;
    if (!PyArg_ParseTuple(args, "O&O&O&", to_policy, &policy, to_text, &snapshot, to_text,
                          &question))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    char *answer = decide(policy, snapshot, question, &error);
    PyEval_RestoreThread(thread);
    return take_answer(answer, &error);
}

static PyObject *extend(PyObject *Py_UNUSED(module), PyObject *args)
{
    return ask(args, fs_extend);
}

static PyObject *book(PyObject *Py_UNUSED(module), PyObject *args)
{
    return ask(args, fs_book);
}

static PyObject *fits(PyObject *Py_UNUSED(module), PyObject *args)
{
    return ask(args, fs_fits);
}

static PyObject *windows(PyObject *Py_UNUSED(module), PyObject *args)
{
    fs_text question;
    fs_error error;
    if (!PyArg_ParseTuple(args, "O&", to_text, &question))
        return NULL;
    return take_answer(fs_windows(question, &error), &error);
}

static bool report_progress(void *callback, double done)
{
    PyObject *result = PyErr_CheckSignals() ? NULL : PyObject_CallFunction(callback, "d", done);
    Py_XDECREF(result);
    return result != NULL;
}

static PyObject *simulate(PyObject *Py_UNUSED(module), PyObject *args)
{
    const fs_policy *policy;
    fs_text snapshot;
    fs_text trace;
    fs_text settings;
    PyObject *callback;
    fs_error error;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O", to_policy, &policy, to_text, &snapshot, to_text,
                          &trace, to_text, &settings, &callback))
        return NULL;
    fs_progress progress = {report_progress, callback};
    return take_answer(fs_simulate(policy, snapshot, trace, settings, progress, &error), &error);
}

static PyObject *look_up(PyObject *args, char *(*answer)(const fs_policy *, fs_text, fs_error *))
{
    const fs_policy *policy;
    fs_text server;
    fs_error error;
    if (!PyArg_ParseTuple(args, "O&O&", to_policy, &policy, to_text, &server))
        return NULL;
    return take_answer(answer(policy, server, &error), &error);
}

static PyObject *quote(PyObject *Py_UNUSED(module), PyObject *args)
{
    return look_up(args, fs_quote);
}

static PyObject *idleness(PyObject *Py_UNUSED(module), PyObject *args)
{
    return look_up(args, fs_idleness);
}

static PyObject *account(PyObject *Py_UNUSED(module), PyObject *args)
{
    fs_text text;
    fs_error error;
    if (!PyArg_ParseTuple(args, "O&", to_text, &text))
        return NULL;
    return take_answer(fs_account(text, &error), &error);
}

static PyObject *from_time(int64_t time)
{
    return time == INT64_MAX ? Py_NewRef(Py_None) : PyLong_FromLongLong(time);
}

static PyObject *next_refill(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *refill;
    long long time;
    if (!PyArg_ParseTuple(args, "sL", &refill, &time))
        return NULL;
    return from_time(fs_budget_next_refill(refill, time));
}

static bool record_refill(void *list, int64_t time, int64_t added)
{
    PyObject *refill = Py_BuildValue("LL", (long long)time, (long long)added);
    bool ok = refill && PyList_Append(list, refill) == 0;
    Py_XDECREF(refill);
    return ok;
}

static PyObject *refills(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *refill;
    long long amount;
    long long balance;
    long long next;
    long long until;
    if (!PyArg_ParseTuple(args, "sLLLL", &refill, &amount, &balance, &next, &until))
        return NULL;
    fs_budget budget = {refill, amount, balance, next};
    PyObject *list = PyList_New(0);
    if (!list || !fs_budget_catch_up(&budget, until, (fs_refill_log){record_refill, list})) {
        Py_XDECREF(list);
        return NULL;
    }
    return Py_BuildValue("NN", list, from_time(budget.next_refill));
}

static PyObject *due(PyObject *Py_UNUSED(module), PyObject *args)
{
    long long cost;
    long long paid;
    if (!PyArg_ParseTuple(args, "LL", &cost, &paid))
        return NULL;
    return PyLong_FromLongLong(fs_budget_due(cost, paid));
}

static PyObject *accrue(PyObject *Py_UNUSED(module), PyObject *args)
{
    long long cost;
    long long from;
    long long until;
    if (!PyArg_ParseTuple(args, "LLL", &cost, &from, &until))
        return NULL;
    return PyLong_FromLongLong(fs_budget_accrue(cost, from, until));
}

/* Nova has fractions and negative amounts, which are cut off here. */
static bool copy_row(PyObject *tuple, size_t width, int64_t *out)
{
    if (!PyTuple_Check(tuple) || (size_t)PyTuple_Size(tuple) != width) {
        PyErr_Format(PyExc_TypeError, "expected a tuple of %zu numbers", width);
        return false;
    }
    for (size_t i = 0; i < width; i++) {
        PyObject *item = PyTuple_GetItem(tuple, (Py_ssize_t)i);
        double value = PyLong_CheckExact(item) ? PyLong_AsDouble(item) : PyFloat_AsDouble(item);
        if (value == -1 && PyErr_Occurred())
            return false;
        out[i] = value > 0 ? (int64_t)(value < 0x1p62 ? value : 0x1p62) : 0;
    }
    return true;
}

static PyObject *to_float_list(const double *values, size_t count)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *value = PyFloat_FromDouble(values[i]);
        if (!value || PyList_SetItem(list, (Py_ssize_t)i, value) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *packing_weights(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *request;
    PyObject *hosts;
    fs_packing packing;
    long long group_size;
    if (!PyArg_ParseTuple(args, "O!O!iL", &PyTuple_Type, &request, &PyTuple_Type, &hosts,
                          &packing.affinity, &group_size))
        return NULL;
    packing.group_size = group_size;
    packing.classes = (size_t)PyTuple_Size(request);
    packing.hosts = (size_t)PyTuple_Size(hosts);
    size_t width = 2 * packing.classes + FS_EXTRA_COLUMNS;

    /* The first row of the table is the request. */
    int64_t *table = PyMem_Calloc(packing.hosts + 1, width * sizeof *table);
    double *weights = PyMem_Calloc(packing.hosts, sizeof *weights);
    PyObject *result = NULL;
    fs_error error;
    if (!table || !weights) {
        PyErr_NoMemory();
        goto done;
    }
    if (!copy_row(request, packing.classes, table))
        goto done;
    for (size_t i = 0; i < packing.hosts; i++)
        if (!copy_row(PyTuple_GetItem(hosts, (Py_ssize_t)i), width, table + (i + 1) * width))
            goto done;
    packing.request = table;
    packing.rows = table + width;
    result = fs_packing_weigh(&packing, weights, &error) ? to_float_list(weights, packing.hosts)
                                                         : raise_error(&error);
done:
    PyMem_Free(table);
    PyMem_Free(weights);
    return result;
}

/* Most hosts weigh the same as the one before, and share its float. */
static bool set_weight(PyObject *list, Py_ssize_t i, double weight)
{
    PyObject *before = i ? PyList_GetItem(list, i - 1) : NULL;
    PyObject *value = before && PyFloat_AsDouble(before) == weight ? Py_NewRef(before)
                                                                   : PyFloat_FromDouble(weight);
    return value && PyList_SetItem(list, i, value) == 0;
}

static PyObject *preference_weights(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *nodes;
    PyObject *ranks;
    PyObject *planned;
    PyObject *avoid;
    if (!PyArg_ParseTuple(args, "O!O!OO!", &PyList_Type, &nodes, &PyDict_Type, &ranks, &planned,
                          &PyFrozenSet_Type, &avoid))
        return NULL;
    Py_ssize_t count = PyList_Size(nodes);
    bool has_ranks = PyDict_Size(ranks) > 0;
    bool has_avoided = PySet_Size(avoid) > 0;
    PyObject *weights = PyList_New(count);
    for (Py_ssize_t i = 0; weights && i < count; i++) {
        PyObject *node = PyList_GetItem(nodes, i);
        if (!node || !PyUnicode_CheckExact(node)) {
            Py_DECREF(weights);
            return PyErr_Format(PyExc_TypeError, "expected a list of names");
        }
        PyObject *listed = has_ranks ? PyDict_GetItem(ranks, node) : NULL;
        size_t rank = listed ? PyLong_AsSize_t(listed) : 0;
        bool is_planned = planned != Py_None && PyObject_Hash(node) == PyObject_Hash(planned) &&
                          !PyUnicode_Compare(node, planned);
        bool is_avoided = has_avoided && PySet_Contains(avoid, node) > 0;
        if (!set_weight(weights, i, fs_preference_weight(rank, is_planned, is_avoided)))
            Py_CLEAR(weights);
    }
    if (PyErr_Occurred())
        Py_CLEAR(weights);
    return weights;
}

static int add_constants(PyObject *module)
{
    if (PyModule_AddIntConstant(module, "MAX_POLICY_BYTES", FS_MAX_POLICY_BYTES) < 0 ||
        PyModule_AddIntConstant(module, "MAX_TRACE_BYTES", FS_MAX_TRACE_BYTES) < 0 ||
        PyModule_AddIntConstant(module, "YOUNG_SECONDS", FS_YOUNG_SECONDS) < 0)
        return -1;
    return PyModule_AddIntConstant(module, "MAX_SNAPSHOT_BYTES", FS_MAX_SNAPSHOT_BYTES);
}

static PyMethodDef methods[] = {
    {"read_policy", read_policy, METH_VARARGS, "Read a policy from JSON."},
    {"pool_of", pool_of, METH_VARARGS, "The pool of a host with these aggregates."},
    {"group_of", group_of, METH_VARARGS, "The group that the policy puts a project in."},
    {"parent_of", parent_of, METH_VARARGS, "The group above a group."},
    {"has_time_limits", has_time_limits, METH_VARARGS, "Whether the policy sets any."},
    {"has_idleness", has_idleness, METH_VARARGS, "Whether it sets idle, and keep_shelved."},
    {"default_max_wait", default_max_wait, METH_VARARGS, "How long a request may wait."},
    {"decay", decay, METH_VARARGS, "Advance a decayed average."},
    {"duration", duration, METH_VARARGS, "Read a time such as '10m' as seconds."},
    {"plan", plan, METH_VARARGS, "Run one round."},
    {"admit", admit, METH_VARARGS, "Decide for one request that Nova is scheduling."},
    {"extend", extend, METH_VARARGS, "Decide on more time for a server."},
    {"book", book, METH_VARARGS, "Decide on a new booking."},
    {"windows", windows, METH_VARARGS, "List the windows of a booking."},
    {"fits", fits, METH_VARARGS, "How many servers of some sizes could start."},
    {"simulate", simulate, METH_VARARGS, "Replay a trace."},
    {"quote", quote, METH_VARARGS, "What a server costs, and who pays."},
    {"idleness", idleness, METH_VARARGS, "Whether a server works, and its settings."},
    {"account", account, METH_VARARGS, "Enter charges in an account with grants."},
    {"next_refill", next_refill, METH_VARARGS, "When a budget next refills."},
    {"refills", refills, METH_VARARGS, "The refills that are due, and the time of the next."},
    {"due", due, METH_VARARGS, "The launch charge, less what has been paid."},
    {"accrue", accrue, METH_VARARGS, "The charge for a time at an hourly cost."},
    {"preference_weights", preference_weights, METH_VARARGS, "Rank hosts as the filter prefers."},
    {"packing_weights", packing_weights, METH_VARARGS, "Rank hosts by best fit."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, __extension__(void *) add_constants},
    {0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "nova_fairshare._core",
    .m_doc = "Bindings for libcore. Bad input raises ValueError.",
    .m_methods = methods,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__core(void)
{
    return PyModuleDef_Init(&definition);
}
