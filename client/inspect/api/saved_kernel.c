/* A listed kernel as JSON text, and back. */
#include <jansson.h>
#include <stdlib.h>

#include "client/inspect/api/listed.h"
#include "client/inspect/input/json.h"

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
    json_auto_t *root =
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
    return *text ? OCCD_OK : OCCD_ERROR_NO_MEMORY;
}

static void require_intact(struct call *call, bool is_intact)
{
    if (!is_intact)
        call_fail(call, PROTO_INVALID, "the text is not that of a saved `kernel`");
}

static void require_own_version(struct call *call, bool is_own)
{
    if (!is_own)
        call_fail(call, PROTO_UNSUPPORTED,
                  "another version saved this `kernel`: list it again from its build");
}

static int64_t read_member(struct call *call, const json_t *members, const char *key)
{
    const json_t *number = json_object_get(members, key);
    int64_t value = json_integer_value(number);

    require_own_version(call, number);
    if (json_is_null(number))
        return PROTO_UNSET;
    require_intact(call, json_is_integer(number) && value >= 0 && value <= LARGEST_FIGURE);
    return value;
}

static void read_members(struct call *call, const json_t *members, struct inspect_kernel *kernel)
{
    size_t count = 0;

#define READ(member, rule)                                                                         \
    kernel->member = (__typeof__(kernel->member))read_member(call, members, #member);              \
    count++;
    INSPECT_KERNEL_MEMBERS(READ)
    require_intact(call, kernel->waits <= OCCD_WAITS_GRID_SYNC &&
                             kernel->waits_for <= OCCD_WAITS_FOR_GRID);
    require_own_version(call, count == json_object_size(members));
}

static void read_image(struct call *call, json_t *entry, struct inspect_image *image)
{
    const char *target;
    int form, linkage;

    require_intact(call, json_unpack(entry, "[iis!]", &form, &linkage, &target) == 0 &&
                             form >= INSPECT_CUBIN && form <= INSPECT_OPAQUE_IR && linkage >= 0);
    image->form = (enum inspect_form)form;
    image->linkage = (enum inspect_linkage)linkage;
    PROTO_SET_TEXT(image->target, target);
}

static const char *put_clean(char **room, const char *text)
{
    char *copy = *room;

    *room += proto_clean_text(copy, strlen(text) + 1, text, strlen(text)) + 1;
    return copy;
}

static void read_record(struct call *call, json_t *entry, struct loaded *loaded, char **room)
{
    const struct inspect_launch *launch = &loaded->listed.kernel.launch;
    json_int_t launches, sms;
    const char *name, *arch;

    require_intact(call, json_unpack(entry, "[I]", &launches) == 0 && launches >= 1 &&
                             launch->smem_below >= 0 && launch->smem_above >= 0 &&
                             launch->static_below >= 0 && launch->static_above >= 0);
    loaded->listed.record.launches = launches;
    if (json_array_size(entry) == 1)
        return;
    require_intact(call, json_unpack(entry, "[IssI!]", &launches, &name, &arch, &sms) == 0);
    loaded->gpu.name = put_clean(room, name);
    loaded->gpu.arch = put_clean(room, arch);
    loaded->gpu.sms = sms > 0 ? sms : PROTO_UNSET;
    loaded->listed.record.gpu = &loaded->gpu;
}

/* The caller frees the result, also after a failure. */
static void read_kernel(struct call *call, json_t *root, size_t text_size,
                        struct occd_kernel **result)
{
    const char *version, *symbol, *demangled, *file, *target;
    json_int_t start, length;
    json_t *images, *members;

    require_intact(call, json_unpack(root, "{ss}", "version", &version) == 0);
    require_own_version(call, strcmp(version, OCCD_BUILD_VERSION) == 0);
    require_intact(call,
                   json_unpack(root, "{ss ss s[II!] ss ss so so}", "name", &symbol, "demangled",
                               &demangled, "brief", &start, &length, "file", &file, "target",
                               &target, "images", &images, "members", &members) == 0 &&
                       json_array_size(images) > 0);
    size_t count = json_array_size(images);
    struct loaded *loaded =
        call_need(call, calloc(1, sizeof *loaded + count * sizeof *loaded->images + text_size));
    char *room = (char *)&loaded->images[count];
    struct inspect_listed *listed = &loaded->listed;

    *result = &listed->shown;
    loaded->name.symbol = put_clean(&room, symbol);
    loaded->name.demangled = put_clean(&room, demangled);
    loaded->name.family = inspect_family(loaded->name.demangled, loaded->family);
    json_int_t whole = (json_int_t)strlen(loaded->name.demangled);
    require_intact(call, start >= 0 && length >= 0 && start <= whole && length <= whole - start);
    loaded->name.brief = (struct inspect_bytes){loaded->name.demangled + start, (size_t)length};
    for (size_t i = 0; i < count; i++)
        read_image(call, json_array_get(images, i), &loaded->images[i]);
    loaded->images->origin = put_clean(&room, file);
    listed->kernel.name = &loaded->name;
    listed->kernel.image = listed->group = loaded->images;
    listed->group_size = count;
    read_members(call, members, &listed->kernel);
    inspect_show(listed, put_clean(&room, target));
    require_intact(call, listed->kernel.recorded || !inspect_is_recording(loaded->images));
    if (listed->kernel.recorded)
        read_record(call, json_object_get(root, "recorded"), loaded, &room);
}

/* An entry does not say what its source left open. */
struct occd_kernel *inspect_read_row(struct call *call, const json_t *entry)
{
    const char *name = inspect_json_text(entry, "name"), *file = inspect_json_text(entry, "file"),
               *target = inspect_json_text(entry, "target");

    if (!name[0] || !json_object_get(entry, "regs"))
        call_fail(call, PROTO_INVALID,
                  "it needs \"name\" and \"regs\", as occ inspect --json writes them");
    if (target[0] && (!proto_target_vendor(target) || strlen(target) >= PROTO_TARGET_SIZE))
        call_fail(call, PROTO_INVALID, "\"target\" must be such as sm_90 or gfx942");
    struct inspect_figures figures = inspect_json_figures(entry, &call->error);
    call_check(call, call->error.code ? -1 : 0);
    struct loaded *to = call_need(
        call, calloc(1, sizeof *to + sizeof *to->images + strlen(name) + strlen(file) + 2));
    char *room = (char *)&to->images[1];
    struct inspect_kernel *kernel = &to->listed.kernel;

    kernel->figures = figures;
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
        .origin = put_clean(&room, file),
        .form = proto_target_vendor(target) == PROTO_AMD ? INSPECT_CODE_OBJECT : INSPECT_CUBIN,
        .linkage = INSPECT_LOADABLE};
    PROTO_SET_TEXT(to->images->target, target);
    kernel->name = &to->name;
    kernel->image = to->listed.group = to->images;
    to->listed.group_size = 1;
    kernel->from_row = true;
    inspect_show(&to->listed, "");
    return &to->listed.shown;
}

int occd_kernel_load(const char *text, struct occd_kernel **kernel, struct occd_failure **failure)
{
    struct call call = {0};

    *kernel = NULL;
    if (CALL_BEGINS(&call)) {
        require_intact(&call, text);
        json_t *root =
            call_defer(&call, inspect_release_json, json_loads(text, JSON_REJECT_DUPLICATES, NULL));
        if (json_object_get(root, "name") && !json_object_get(root, "members"))
            *kernel = inspect_read_row(&call, root);
        else
            read_kernel(&call, root, strlen(text), kernel);
    } else {
        free(*kernel);
        *kernel = NULL;
    }
    return call_end(&call, failure);
}
