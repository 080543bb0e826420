/* A listed kernel as JSON text, and back. */
#include <jansson.h>
#include <stdlib.h>

#include "client/inspect/api/listed.h"
#include "client/inspect/api/results.h"
#include "client/inspect/input/json.h"
#include "client/inspect/kernel.h"

/* Far above any real figure, and far below what sums and products of figures could overflow. */
#define LARGEST_FIGURE ((int64_t)1 << 40)

/* The text has an array of images, the kernel's own first. */
struct loaded {
    struct inspect_listed listed;
    struct inspect_name name;
    char family[INSPECT_FAMILY_SIZE];
    struct occd_recorded_gpu gpu;
    struct inspect_image images[]; /* then the texts */
};

/* These return NULL without memory, as jansson does. */
static json_t *append_image(json_t *images, const struct inspect_image *image)
{
    json_t *entry = json_pack("[iis]", (int)image->form, (int)image->linkage, image->target);

    if (json_array_append_new(images, entry) == 0)
        return images;
    json_decref(images);
    return NULL;
}

static json_t *pack_images(const struct inspect_listed *listed)
{
    json_t *images = append_image(json_array(), listed->kernel.image);

    for (size_t i = 0; i < listed->group_size; i++) {
        if (&listed->group[i] != listed->kernel.image)
            images = append_image(images, &listed->group[i]);
    }
    return images;
}

static json_t *set_member(json_t *members, const char *key, int64_t value)
{
    json_t *number = proto_given(value) ? json_integer(value) : json_null();

    if (json_object_set_new_nocheck(members, key, number) == 0)
        return members;
    json_decref(members);
    return NULL;
}

static json_t *pack_members(const struct inspect_kernel *kernel)
{
    json_t *members = json_object();

#define PACK(member, rule) members = set_member(members, #member, kernel->member);
    INSPECT_KERNEL_MEMBERS(PACK)
    return members;
}

/* An empty array for a kernel of a build. Overlaps are left behind with the listing. */
static json_t *pack_record(const struct occd_launch_record *record)
{
    if (!record)
        return json_array();
    if (!record->gpu)
        return json_pack("[I]", (json_int_t)record->launches);
    return json_pack("[IssI]", (json_int_t)record->launches, record->gpu->name, record->gpu->arch,
                     (json_int_t)proto_or(record->gpu->sms, 0));
}

int occd_kernel_save(const struct occd_kernel *kernel, char **text)
{
    const size_t style = JSON_COMPACT | JSON_ENSURE_ASCII;

    *text = NULL;
    if (!kernel)
        return OCCD_ERROR_INVALID;
    const struct inspect_listed *listed = inspect_listed(kernel);
    json_t *root =
        json_pack("{ss ss ss s[II] ss ss so so so}", "version", OCCD_BUILD_VERSION, "name",
                  kernel->name, "demangled", kernel->demangled, "brief",
                  (json_int_t)kernel->brief_start, (json_int_t)kernel->brief_length, "file",
                  kernel->file, "target", kernel->target, "images", pack_images(listed), "members",
                  pack_members(&listed->kernel), "recorded", pack_record(kernel->recorded));
    /* Not json_dumps(): the process may have given jansson an allocator of its own. */
    size_t size = root ? json_dumpb(root, NULL, 0, style) : 0;

    if (size && (*text = calloc(1, size + 1)) && json_dumpb(root, *text, size, style) != size) {
        free(*text);
        *text = NULL;
    }
    json_decref(root);
    return *text ? OCCD_OK : OCCD_ERROR_NO_MEMORY;
}

static int fail_damaged(struct proto_error *error)
{
    return proto_fail(error, PROTO_INVALID, "the text is not that of a saved `kernel`");
}

static int fail_version(struct proto_error *error)
{
    return proto_fail(error, PROTO_UNSUPPORTED,
                      "another version saved this `kernel`: list it again from its build");
}

static int read_member(const json_t *members, const char *key, int64_t *value,
                       struct proto_error *error)
{
    const json_t *number = json_object_get(members, key);

    if (!number)
        return fail_version(error);
    *value = json_is_null(number) ? PROTO_UNSET : json_integer_value(number);
    if (proto_given(*value) && (!json_is_integer(number) || *value < 0 || *value > LARGEST_FIGURE))
        return fail_damaged(error);
    return 0;
}

static int read_members(const json_t *members, struct inspect_kernel *kernel,
                        struct proto_error *error)
{
    size_t count = 0;
    int64_t value;

#define READ(member, rule)                                                                         \
    if (read_member(members, #member, &value, error) < 0)                                          \
        return -1;                                                                                 \
    kernel->member = (__typeof__(kernel->member))value;                                            \
    count++;
    INSPECT_KERNEL_MEMBERS(READ)
    if (kernel->waits > OCCD_WAITS_GRID_SYNC || kernel->waits_for > OCCD_WAITS_FOR_GRID)
        return fail_damaged(error);
    return count == json_object_size(members) ? 0 : fail_version(error);
}

static int read_image(json_t *entry, struct inspect_image *image, struct proto_error *error)
{
    const char *target;
    int form, linkage;

    if (json_unpack(entry, "[iis!]", &form, &linkage, &target) < 0 || form < INSPECT_CUBIN ||
        form > INSPECT_OPAQUE_IR || linkage < 0)
        return fail_damaged(error);
    image->form = (enum inspect_form)form;
    image->linkage = (enum inspect_linkage)linkage;
    PROTO_SET_TEXT(image->target, target);
    return 0;
}

static const char *put_clean(char **room, const char *text)
{
    char *copy = *room;

    *room += proto_clean_text(copy, strlen(text) + 1, text, strlen(text)) + 1;
    return copy;
}

static int read_record(json_t *entry, struct loaded *loaded, char **room, struct proto_error *error)
{
    const struct inspect_launch *launch = &loaded->listed.kernel.launch;
    json_int_t launches, sms;
    const char *name, *arch;

    if (json_unpack(entry, "[I]", &launches) < 0 || launches < 1 || launch->smem_below < 0 ||
        launch->smem_above < 0 || launch->static_below < 0 || launch->static_above < 0)
        return fail_damaged(error);
    loaded->listed.record.launches = launches;
    if (json_array_size(entry) == 1)
        return 0;
    if (json_unpack(entry, "[IssI!]", &launches, &name, &arch, &sms) < 0)
        return fail_damaged(error);
    loaded->gpu.name = put_clean(room, name);
    loaded->gpu.arch = put_clean(room, arch);
    loaded->gpu.sms = sms > 0 ? sms : PROTO_UNSET;
    loaded->listed.record.gpu = &loaded->gpu;
    return 0;
}

static int read_kernel(json_t *root, size_t text_size, struct loaded **result,
                       struct proto_error *error)
{
    const char *version, *symbol, *demangled, *file, *target;
    json_int_t start, length;
    json_t *images, *members;

    if (json_unpack(root, "{ss}", "version", &version) < 0)
        return fail_damaged(error);
    if (strcmp(version, OCCD_BUILD_VERSION) != 0)
        return fail_version(error);
    if (json_unpack(root, "{ss ss s[II!] ss ss so so}", "name", &symbol, "demangled", &demangled,
                    "brief", &start, &length, "file", &file, "target", &target, "images", &images,
                    "members", &members) < 0 ||
        json_array_size(images) == 0)
        return fail_damaged(error);
    size_t count = json_array_size(images);
    struct loaded *loaded = *result =
        calloc(1, sizeof *loaded + count * sizeof *loaded->images + text_size);
    if (!loaded)
        return proto_no_memory(error);
    char *room = (char *)&loaded->images[count];
    struct inspect_listed *listed = &loaded->listed;

    loaded->name.symbol = put_clean(&room, symbol);
    loaded->name.demangled = put_clean(&room, demangled);
    loaded->name.family = inspect_family(loaded->name.demangled, loaded->family);
    json_int_t whole = (json_int_t)strlen(loaded->name.demangled);
    if (start < 0 || length < 0 || start > whole || length > whole - start)
        return fail_damaged(error);
    loaded->name.brief = (struct inspect_bytes){loaded->name.demangled + start, (size_t)length};
    for (size_t i = 0; i < count; i++) {
        if (read_image(json_array_get(images, i), &loaded->images[i], error) < 0)
            return -1;
    }
    loaded->images->origin = put_clean(&room, file);
    listed->kernel.name = &loaded->name;
    listed->kernel.image = listed->group = loaded->images;
    listed->group_size = count;
    if (read_members(members, &listed->kernel, error) < 0)
        return -1;
    inspect_show(listed, put_clean(&room, target));
    if (!listed->kernel.recorded)
        return inspect_is_recording(loaded->images) ? fail_damaged(error) : 0;
    return read_record(json_object_get(root, "recorded"), loaded, &room, error);
}

/* An entry of occ inspect --json. It does not say what its source left open. */
static int read_row(json_t *entry, size_t text_size, struct loaded **result,
                    struct proto_error *error)
{
    struct loaded *to = *result = calloc(1, sizeof *to + sizeof *to->images + text_size);

    if (!to)
        return proto_no_memory(error);
    char *room = (char *)&to->images[1];
    struct inspect_kernel *kernel = &to->listed.kernel;
    const char *name = inspect_json_text(entry, "name"),
               *target = inspect_json_text(entry, "target");

    if (!name[0] || !json_object_get(entry, "regs"))
        return proto_fail(error, PROTO_INVALID,
                          "it needs \"name\" and \"regs\", as occ inspect --json writes them");
    if (target[0] && (!proto_target_vendor(target) || strlen(target) >= PROTO_TARGET_SIZE))
        return proto_fail(error, PROTO_INVALID, "\"target\" must be such as sm_90 or gfx942");
    if (inspect_json_figures(entry, &kernel->figures, error) < 0)
        return -1;
    kernel->cu_mode = json_is_true(json_object_get(entry, "cu_mode"));
    kernel->cooperative = json_is_true(json_object_get(entry, "cooperative"));
    kernel->dynamic_smem = json_is_true(json_object_get(entry, "dynamic_smem"));
    kernel->dynamic_stack = json_is_true(json_object_get(entry, "dynamic_stack"));
    kernel->needs_cluster = json_is_true(json_object_get(entry, "needs_cluster"));
    kernel->tensor_memory = json_is_true(json_object_get(entry, "tensor_memory"));
    kernel->waits = inspect_json_waits(entry);
    kernel->waits_for = inspect_json_waits_for(entry);
    kernel->clustered = json_is_true(json_object_get(entry, "clustered"));
    const char *demangled = inspect_json_text(entry, "demangled");
    name = put_clean(&room, name);
    to->name =
        (struct inspect_name){name, name, inspect_string(name),
                              inspect_family(demangled[0] ? demangled : name, to->family), true};
    *to->images = (struct inspect_image){
        .origin = put_clean(&room, inspect_json_text(entry, "file")),
        .form = proto_target_vendor(target) == PROTO_AMD ? INSPECT_CODE_OBJECT : INSPECT_CUBIN,
        .linkage = INSPECT_LOADABLE};
    PROTO_SET_TEXT(to->images->target, target);
    kernel->name = &to->name;
    kernel->image = to->listed.group = to->images;
    to->listed.group_size = 1;
    kernel->from_row = true;
    inspect_show(&to->listed, "");
    return 0;
}

int occd_kernel_load(const char *text, struct occd_kernel **kernel, struct occd_failure **failure)
{
    json_t *root = text ? json_loads(text, JSON_REJECT_DUPLICATES, NULL) : NULL;
    struct loaded *loaded = NULL;
    struct proto_error error;
    bool is_row = json_object_get(root, "name") && !json_object_get(root, "members");
    int outcome = root ? (is_row ? read_row : read_kernel)(root, strlen(text), &loaded, &error)
                       : fail_damaged(&error);

    json_decref(root);
    if (outcome < 0)
        free(loaded);
    *kernel = outcome < 0 ? NULL : (struct occd_kernel *)loaded;
    return inspect_conclude(outcome, &error, NULL, 0, failure);
}
