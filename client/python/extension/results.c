/* From the libraries' results to the package's dataclasses, whose members have the same names. */
#include "client/python/extension/extension.h"

#include "proto/base/set.h"

enum kind {
    TEXT,
    NAME, /* a text that is mostly the same as in the last result */
    TEXTS,
    FIGURE, /* None if it is unset */
    SIZE,
    REAL,
    FLAG,
    STATUS,
    LIMITERS,
    VERDICT,
    /* The rest are enums, which are shown by name. */
    VENDOR,
    ORIGIN,
    BASIS,
    WAITS,
    WAITS_FOR,
    GATE,
    OUTCOME,
};

struct member {
    const char *name;
    size_t offset;
    enum kind kind;
    size_t place; /* of its name among the state's; the next has a NAME's last value */
};

/* The names of resources, vendors, origins and bases have the first places among the state's. */
#define PLACES_FOR_ENUMS 32
#define NEW_PLACE (PLACES_FOR_ENUMS + 2 * __COUNTER__)

/* clang-format off */
#define KIND_OF(value) _Generic(value, const char *: TEXT, const char *const *: TEXTS,             \
                                int64_t: FIGURE, size_t: SIZE, double: REAL, int: FLAG)
#define ROW(tag, name, member, kind) {#name, offsetof(struct tag, member), kind, NEW_PLACE}
#define PLAIN(tag, member) ROW(tag, member, member, KIND_OF(((struct tag *)0)->member))
#define OF_KIND(tag, member, kind) ROW(tag, member, member, kind)

static const struct member answer_members[] = {
    OF_KIND(occd_answer, device, NAME), OF_KIND(occd_answer, arch, NAME),
    OF_KIND(occd_answer, origin, ORIGIN), OF_KIND(occd_answer, basis, BASIS),
    PLAIN(occd_answer, blocks_per_sm), PLAIN(occd_answer, warps_per_sm),
    PLAIN(occd_answer, occupancy), OF_KIND(occd_answer, limiters, LIMITERS),
    PLAIN(occd_answer, usable_sms), PLAIN(occd_answer, capacity), PLAIN(occd_answer, capacity_max),
    PLAIN(occd_answer, blocks), OF_KIND(occd_answer, verdict, VERDICT), PLAIN(occd_answer, waves),
    {0},
};

static const struct member amounts_members[] = {
    PLAIN(occd_amounts, threads), PLAIN(occd_amounts, regs), PLAIN(occd_amounts, sgprs),
    PLAIN(occd_amounts, smem), PLAIN(occd_amounts, static_smem), PLAIN(occd_amounts, barriers), {0},
};

static const struct member tuning_members[] = {
    ROW(occd_answer, blocks_per_sm, advised_blocks_per_sm, FIGURE),
    PLAIN(occd_answer, waves_per_eu), PLAIN(occd_answer, best_threads),
    PLAIN(occd_answer, best_occupancy), {0},
};

static const struct member device_members[] = {
    PLAIN(occd_device, id), PLAIN(occd_device, name), OF_KIND(occd_device, vendor, VENDOR),
    PLAIN(occd_device, arch), PLAIN(occd_device, sms), OF_KIND(occd_device, origin, ORIGIN),
    PLAIN(occd_device, index), PLAIN(occd_device, uuid), PLAIN(occd_device, pci),
    PLAIN(occd_device, partition), PLAIN(occd_device, driver), PLAIN(occd_device, memory),
    PLAIN(occd_device, cooperative), PLAIN(occd_device, clusters), PLAIN(occd_device, pdl),
    PLAIN(occd_device, doubt), PLAIN(occd_device, sms_max), {0},
};

static const struct member step_members[] = {
    ROW(occd_step, first, from, FIGURE), ROW(occd_step, last, to, FIGURE),
    PLAIN(occd_step, blocks_per_sm), PLAIN(occd_step, occupancy),
    OF_KIND(occd_step, limiters, LIMITERS), PLAIN(occd_step, capacity),
    PLAIN(occd_step, capacity_max), OF_KIND(occd_step, verdict, VERDICT), {0},
};

#define KERNEL(member) PLAIN(occd_kernel, member)
static const struct member kernel_members[] = {
    KERNEL(name), KERNEL(demangled), KERNEL(family), KERNEL(file),
    OF_KIND(occd_kernel, vendor, VENDOR), KERNEL(arch), KERNEL(target), KERNEL(regs),
    KERNEL(static_smem), KERNEL(smem), KERNEL(stack), KERNEL(agprs), KERNEL(sgprs), KERNEL(wave),
    KERNEL(spills), KERNEL(spill_unit), KERNEL(sgpr_spills), KERNEL(barriers), KERNEL(cluster),
    KERNEL(max_threads), KERNEL(required_threads), KERNEL(cu_mode), KERNEL(tensor_memory),
    KERNEL(clustered), KERNEL(cooperative), KERNEL(dynamic_smem), KERNEL(dynamic_stack),
    KERNEL(provisional), OF_KIND(occd_kernel, waits, WAITS),
    OF_KIND(occd_kernel, waits_for, WAITS_FOR), {0},
};

static const struct member rating_members[] = {
    PLAIN(occd_rating, threads), PLAIN(occd_rating, blocks_per_sm),
    PLAIN(occd_rating, warps_per_sm), PLAIN(occd_rating, occupancy),
    OF_KIND(occd_rating, limiters, LIMITERS), PLAIN(occd_rating, reason), PLAIN(occd_rating, open),
    PLAIN(occd_rating, capacity), PLAIN(occd_rating, capacity_max), {0},
};

static const struct member launch_members[] = {
    PLAIN(occd_launch_record, blocks), PLAIN(occd_launch_record, launches),
    PLAIN(occd_launch_record, joined), {0},
};

static const struct member recorded_gpu_members[] = {
    ROW(occd_recorded_gpu, gpu, name, TEXT), PLAIN(occd_recorded_gpu, sms), {0},
};

#define REGRESSION(member) PLAIN(occd_regression, member)
static const struct member regression_members[] = {
    OF_KIND(occd_regression, gate, GATE), REGRESSION(name), REGRESSION(demangled), REGRESSION(file),
    OF_KIND(occd_regression, vendor, VENDOR), REGRESSION(target), REGRESSION(reason),
    REGRESSION(changes), REGRESSION(renamed_from), REGRESSION(threads), REGRESSION(blocks_per_sm),
    REGRESSION(baseline_blocks_per_sm), REGRESSION(capacity), REGRESSION(baseline_capacity),
    OF_KIND(occd_regression, limiters, LIMITERS), {0},
};

static const struct member comparison_members[] = {
    OF_KIND(occd_comparison, gate, GATE), PLAIN(occd_comparison, notes),
    PLAIN(occd_comparison, compared), PLAIN(occd_comparison, failed),
    PLAIN(occd_comparison, uncertain), PLAIN(occd_comparison, added),
    PLAIN(occd_comparison, removed), {0},
};

#define FINDING(member) PLAIN(occd_finding, member)
static const struct member finding_members[] = {
    OF_KIND(occd_finding, finding, OUTCOME), FINDING(name), FINDING(demangled), FINDING(family),
    FINDING(file), OF_KIND(occd_finding, waits, WAITS), OF_KIND(occd_finding, waits_for, WAITS_FOR),
    FINDING(threads), FINDING(blocks), FINDING(capacity), FINDING(capacity_max), FINDING(cause),
    FINDING(change), FINDING(notes), {0},
};

static const struct member audited_gpu_members[] = {
    ROW(occd_device, device, id, NAME), ROW(occd_device, device_name, name, NAME),
    OF_KIND(occd_device, arch, NAME), {0},
};

static const struct member audit_members[] = {
    OF_KIND(occd_audit, status, STATUS), PLAIN(occd_audit, tally), PLAIN(occd_audit, warnings), {0},
};
/* clang-format on */

/* What a result is made with. */
struct maker {
    struct state *state;
    struct set *texts; /* of struct shared_text, so that equal pointers share one string; or NULL */
};

struct shared_text {
    const char *text;
    PyObject *string;
};

/* A borrowed reference. */
static PyObject *name_at(struct state *state, size_t place, const char *name)
{
    if (!state->names[place])
        state->names[place] = PyUnicode_InternFromString(name);
    return state->names[place];
}

/* `names` go from "" to NULL. A number from a later library has the first. */
static PyObject *show_enum(struct state *state, size_t first_place, const char *const *names,
                           unsigned number)
{
    for (unsigned i = 1; i <= number; i++)
        number = names[i] ? number : 0;
    return retain(name_at(state, first_place + number, names[number]));
}

static PyObject *show_text(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *share_text(struct set *texts, const char *text)
{
    if (!*text)
        return show_text(text);
    struct shared_text *shared = set_add(texts, &(struct shared_text){text, NULL});

    if (shared && !shared->string)
        shared->string = show_text(text);
    return shared ? retain(shared->string) : PyErr_NoMemory();
}

static PyObject *repeat_text(PyObject **last, const char *text)
{
    if (!*last || PyUnicode_CompareWithASCIIString(*last, text) != 0) {
        Py_CLEAR(*last);
        *last = show_text(text);
    }
    return retain(*last);
}

static bool add_texts(PyObject *list, const char *const *texts)
{
    while (texts && *texts && append(list, show_text(*texts)))
        texts++;
    return !texts || !*texts;
}

PyObject *show_texts(const char *const *texts)
{
    PyObject *list = PyList_New(0);

    return keep_if(list && add_texts(list, texts), list);
}

static PyObject *show_figure(int64_t figure)
{
    return figure == OCCD_UNSET ? retain(Py_None) : PyLong_FromLongLong(figure);
}

static PyObject *show_limiters(struct state *state, uint64_t bits)
{
    PyObject *list = PyList_New(0);

    for (bits &= (1u << PROTO_RESOURCE_END) - 1; list && bits; bits &= bits - 1) {
        size_t resource = (size_t)__builtin_ctzll(bits);

        list = keep_if(
            append(list, retain(name_at(state, resource, proto_resource_names[resource]))), list);
    }
    return list;
}

static PyObject *show_named_value(struct state *state, enum kind kind, unsigned number)
{
    PyObject *verdicts = state->package.verdicts;

    switch (kind) {
    case VERDICT:
        return retain(
            PyTuple_GetItem(verdicts, number <= OCCD_DOES_NOT_FIT ? number : OCCD_UNCERTAIN));
    case VENDOR:
        return show_enum(state, OCCD_RESOURCE_SLOTS, proto_vendor_names, number);
    case ORIGIN:
        return show_enum(state, OCCD_RESOURCE_SLOTS + 4, proto_origin_names, number);
    case BASIS:
        return show_enum(state, OCCD_RESOURCE_SLOTS + 10, proto_basis_names, number);
    case WAITS:
        return number ? PyUnicode_InternFromString(occd_waits_name(number)) : retain(Py_None);
    case OUTCOME:
        return PyUnicode_InternFromString(occd_outcome_name(number));
    case WAITS_FOR:
        return number == OCCD_WAITS_FOR_GRID ? PyUnicode_InternFromString("grid") : retain(Py_None);
    default:
        return show_text(number == OCCD_GATE_PASSED   ? "passed"
                         : number == OCCD_GATE_FAILED ? "failed"
                                                      : "uncertain");
    }
}

static PyObject *show_value(const struct maker *maker, enum kind kind, const void *value)
{
    switch (kind) {
    case TEXT:
        return maker->texts ? share_text(maker->texts, *(const char *const *)value)
                            : show_text(*(const char *const *)value);
    case TEXTS:
        return show_texts(*(const char *const *const *)value);
    case FIGURE:
        return show_figure(*(const int64_t *)value);
    case SIZE:
        return PyLong_FromSize_t(*(const size_t *)value);
    case REAL:
        return isnan(*(const double *)value) ? retain(Py_None)
                                             : PyFloat_FromDouble(*(const double *)value);
    case FLAG:
        return PyBool_FromLong(*(const int *)value);
    case STATUS:
        return PyLong_FromLong(*(const int *)value);
    case LIMITERS:
        return show_limiters(maker->state, *(const uint64_t *)value);
    default:
        return show_named_value(maker->state, kind, *(const unsigned *)value);
    }
}

/* Sets an attribute as the __init__ of a frozen dataclass does, or an item of a dict. */
static inline bool put(PyObject *to, PyObject *name, PyObject *value)
{
    bool done = name && value;

    if (done && PyDict_CheckExact(to))
        done = PyDict_SetItem(to, name, value) == 0;
    else if (done)
        done = PyObject_GenericSetAttr(to, name, value) == 0;
    Py_XDECREF(value);
    return done;
}

/* The value is released, and may be NULL. */
#define PUT(state, to, name, value) put(to, name_at(state, NEW_PLACE, #name), value)

static bool put_members(const struct maker *maker, PyObject *to, const struct member *members,
                        const void *from)
{
    bool is_dict = PyDict_CheckExact(to);

    for (const struct member *member = members; member->name; member++) {
        const void *at = (const char *)from + member->offset;

        /* A dict leaves out what is not known. */
        if (is_dict && (member->kind == REAL ? isnan(*(const double *)at)
                                             : *(const int64_t *)at == OCCD_UNSET))
            continue;
        PyObject *value =
            member->kind == NAME
                ? repeat_text(&maker->state->names[member->place + 1], *(const char *const *)at)
                : show_value(maker, member->kind, at);

        if (!value || !put(to, name_at(maker->state, member->place, member->name), value))
            return false;
    }
    return true;
}

/* Makes an instance with those members. Its __init__ would take many times as long. */
static PyObject *make(const struct maker *maker, PyObject *class, const struct member *members,
                      const void *from)
{
    newfunc create;
    void *slot = PyType_GetSlot((PyTypeObject *)class, Py_tp_new);

    memcpy((void *)&create, (void *)&slot, sizeof create);
    PyObject *object =
        slot ? create((PyTypeObject *)class, maker->state->no_arguments, NULL) : NULL;
    return keep_if(object && put_members(maker, object, members, from), object);
}

static PyObject *make_dict(const struct maker *maker, const struct member *members,
                           const void *from)
{
    PyObject *dict = PyDict_New();

    return keep_if(dict && (!from || put_members(maker, dict, members, from)), dict);
}

static PyObject *show_limits(struct state *state, const int64_t *limits)
{
    PyObject *dict = PyDict_New();

    for (unsigned i = PROTO_THREADS; dict && i < PROTO_RESOURCE_END; i++) {
        if (limits[i] != OCCD_UNSET)
            dict = keep_if(
                put(dict, name_at(state, i, proto_resource_names[i]), show_figure(limits[i])),
                dict);
    }
    return dict;
}

/* Triton's program is a cluster of blocks, whose size may be open. */
static int64_t count_programs(int64_t blocks, const struct occd_query *query)
{
    int64_t cluster = query->cluster > 1 ? query->cluster : 1;

    return blocks == OCCD_UNSET || query->cluster_max > cluster ? OCCD_UNSET : blocks / cluster;
}

static PyObject *show_notes(const char *const *own, const char *const *more)
{
    PyObject *notes = show_texts(own);

    return keep_if(notes && add_texts(notes, more), notes);
}

PyObject *show_answer(struct state *state, const struct occd_answer *answer,
                      const struct occd_query *query, const char *const *notes)
{
    const struct maker maker = {state, NULL};
    PyObject *to = make(&maker, state->package.answer_class, answer_members, answer);

    return keep_if(
        to && PUT(state, to, limits, show_limits(state, answer->limits)) &&
            PUT(state, to, advice, make_dict(&maker, amounts_members, answer->advice)) &&
            PUT(state, to, headroom, make_dict(&maker, amounts_members, answer->headroom)) &&
            PUT(state, to, tuning,
                make_dict(&maker, tuning_members, answer->advice ? answer : NULL)) &&
            PUT(state, to, notes, show_notes(answer->notes, query->brief ? NULL : notes)) &&
            PUT(state, to, capacity_programs, show_figure(count_programs(answer->capacity, query))),
        to);
}

PyObject *show_device(struct state *state, const struct occd_device *device)
{
    return make(&(struct maker){state, NULL}, state->package.device_class, device_members, device);
}

PyObject *show_step(struct state *state, const struct occd_step *step)
{
    return make(&(struct maker){state, NULL}, state->package.step_class, step_members, step);
}

/* The places in the listing of the launches that ran at the same time, ascending. */
static PyObject *show_overlaps(const struct occd_kernel *const *others, const struct set *launches)
{
    PyObject *list = PyList_New(0);

    for (; list && *others; others++) {
        size_t place = set_position(launches, set_find(launches, (const void *)others));

        list = keep_if(append(list, PyLong_FromSize_t(place)), list);
    }
    PyObject *places = list && PyList_Sort(list) == 0 ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return places;
}

static bool put_launch(const struct maker *maker, PyObject *to,
                       const struct occd_launch_record *launch, const struct set *launches)
{
    static const struct occd_launch_record none = {.blocks = OCCD_UNSET, .launches = OCCD_UNSET};
    static const struct occd_recorded_gpu untold = {"", "", OCCD_UNSET};

    return put_members(maker, to, launch_members, launch ? launch : &none) &&
           put_members(maker, to, recorded_gpu_members,
                       launch && launch->gpu ? launch->gpu : &untold) &&
           (!launch || PUT(maker->state, to, threads, show_figure(launch->threads))) &&
           PUT(maker->state, to, overlaps,
               launch ? show_overlaps(launch->overlaps, launches) : PyTuple_New(0));
}

/* A large library has 100,000 kernels or more, which repeat the same few names and files. */
PyObject *show_kernels(struct state *state, PyObject *kernel_class,
                       const struct occd_listing *listing, struct occd_rating *const *ratings,
                       PyObject *keep)
{
    SCOPED_SET texts = SET_OF(struct shared_text, string), launches = SET_OF_KEYS(void *);
    const struct maker maker = {state, &texts};
    PyObject *list = PyList_New(0);

    for (size_t i = 0; list && i < listing->count && listing->kernels[i]->recorded; i++)
        list = keep_if(set_add(&launches, (const void *)&listing->kernels[i]) || PyErr_NoMemory(),
                       list);
    for (size_t i = 0; list && i < listing->count; i++) {
        const struct occd_kernel *kernel = listing->kernels[i];
        PyObject *to = make(&maker, kernel_class, kernel_members, kernel);
        bool whole = to && put_members(&maker, to, rating_members, ratings[i]) &&
                     put_launch(&maker, to, kernel->recorded, &launches) &&
                     PUT(state, to, _saved, PyObject_CallFunction(keep, "n", (Py_ssize_t)i));

        list = keep_if(append(list, keep_if(whole, to)) && PyErr_CheckSignals() == 0, list);
    }
    ARRAY_EACH (struct shared_text, shared, texts.items)
        Py_XDECREF(shared->string);
    return list;
}

PyObject *show_comparison(struct state *state, PyObject *comparison_class, PyObject *finding_class,
                          const struct occd_comparison *comparison)
{
    const struct maker maker = {state, NULL};
    PyObject *to = make(&maker, comparison_class, comparison_members, comparison);
    PyObject *findings = to ? PyList_New(0) : NULL;

    for (const struct occd_regression *const *one = comparison->findings; findings && *one; one++)
        findings = keep_if(append(findings, make(&maker, finding_class, regression_members, *one)),
                           findings);
    return keep_if(findings && PUT(state, to, findings, findings), to);
}

/* `kernels` may be NULL. */
static PyObject *show_names(const struct occd_kernel *const *kernels)
{
    PyObject *list = PyList_New(0);

    for (; list && kernels && *kernels; kernels++)
        list = keep_if(append(list, show_text((*kernels)->name)), list);
    return list;
}

static PyObject *show_finding(struct state *state, PyObject *class,
                              const struct occd_finding *finding)
{
    const struct occd_kernel *kernel = finding->kernel;
    const struct occd_launch_record *launch = kernel ? kernel->recorded : NULL;
    const struct maker maker = {state, NULL};
    PyObject *to = make(&maker, class, finding_members, finding);

    return keep_if(
        to && put_members(&maker, to, audited_gpu_members, finding->gpu->device) &&
            PUT(state, to, cooperative, PyBool_FromLong(kernel && kernel->cooperative)) &&
            PUT(state, to, launches, show_figure(launch ? launch->launches : OCCD_UNSET)) &&
            PUT(state, to, overlaps, show_names(launch ? launch->overlaps : NULL)) &&
            PUT(state, to, rivals, show_names(finding->rivals)),
        to);
}

static PyObject *show_counts(const int64_t *counts)
{
    PyObject *dict = PyDict_New();

    for (enum occd_outcome outcome = OCCD_TOO_LARGE; dict && *occd_outcome_name(outcome);
         outcome++) {
        PyObject *name = PyUnicode_InternFromString(occd_outcome_name(outcome));

        dict = keep_if(put(dict, name, show_figure(counts[outcome])), dict);
        Py_XDECREF(name);
    }
    return dict;
}

PyObject *show_audit(struct state *state, PyObject *audit_class, PyObject *finding_class,
                     const struct occd_audit *audit)
{
    PyObject *to = make(&(struct maker){state, NULL}, audit_class, audit_members, audit);
    PyObject *findings = to ? PyList_New(0) : NULL;

    for (const struct occd_finding *const *one = audit->findings; findings && *one; one++)
        findings = keep_if(append(findings, show_finding(state, finding_class, *one)), findings);
    return keep_if(findings && PUT(state, to, findings, findings) &&
                       PUT(state, to, launches, show_counts(audit->launches)) &&
                       PUT(state, to, kernels, show_counts(audit->kernels)) &&
                       PUT(state, to, files, show_counts(audit->files)),
                   to);
}

_Static_assert(NEW_PLACE <= COUNT_OF(((struct state *)0)->names), "the state needs more names");

PyObject *make_error(const struct state *state, int code, const char *message, const char *key,
                     const char *const *candidates)
{
    static const char *const classes[] = {
        [OCCD_ERROR_INVALID] = "InvalidQuery",
        [OCCD_ERROR_UNKNOWN_DEVICE] = "UnknownDevice",
        [OCCD_ERROR_NO_GPU] = "NoGPU",
        [OCCD_ERROR_DENIED] = "Unavailable",
        [OCCD_ERROR_LIMIT] = "LimitExceeded",
        [OCCD_ERROR_ABSENT] = "Unavailable",
        [OCCD_ERROR_TIMEOUT] = "Timeout",
        [OCCD_ERROR_CONNECTION] = "Unavailable",
        [OCCD_ERROR_AMBIGUOUS] = "AmbiguousDevice",
    };
    const char *class = (size_t)code < COUNT_OF(classes) && classes[code] ? classes[code] : "Error";

    return PyObject_CallFunction(state->package.make_error, "sNsN", class, show_text(message), key,
                                 show_texts(candidates));
}

bool raise_error(PyObject *error)
{
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return false;
}
