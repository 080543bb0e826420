/* Finds the GPUs that the kernel driver lists and the runtime does not, and says why. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/worker/runtime.h"

#define MOST_NAMED 8

void roster_add(struct roster *roster, struct proto_buffer *list, const struct proto_device *device)
{
    struct roster_entry entry = {.device = *device};

    if (!array_add(list, &entry, sizeof entry))
        worker_fail(roster->worker, PROTO_OUTCOME_FAILED, "out of memory");
}

/* Why the file cannot be opened, or 0. A cgroup gives EPERM, and the file's own mode EACCES. */
static int refusal_of(const struct roster *roster, const char *file)
{
    return file[0] ? sysfs_access(roster->worker, R_OK | W_OK, file) : 0;
}

/* A container has the files of its own GPUs only, though /proc and /sys may show every GPU. */
static void mark_withheld(struct roster *roster)
{
    bool contained = sysfs_in_container(roster->worker), has_some = false;
    int control = refusal_of(roster, roster->control_file);

    ARRAY_EACH (struct roster_entry, gpu, roster->expected)
        has_some |=
            gpu->device.device_file[0] && refusal_of(roster, gpu->device.device_file) != ENOENT;
    ARRAY_EACH (struct roster_entry, gpu, roster->expected) {
        int own = refusal_of(roster, gpu->device.device_file);

        gpu->withheld = control == EPERM || own == EPERM || (control == ENOENT && contained) ||
                        (own == ENOENT && (contained || has_some));
    }
}

/* A client that may open one of these GPUs counts its ordinals in another way than occd does. */
static void tell_of_withheld(struct roster *roster)
{
    char minors[sizeof((struct proto_device *)0)->withheld_minors] = "";

    ARRAY_EACH (struct roster_entry, gpu, roster->expected) {
        const char *file = gpu->device.device_file;
        bool is_listed = false;

        ARRAY_EACH (struct roster_entry, listed, roster->listed)
            is_listed |= strcmp(listed->device.device_file, file) == 0;
        if (gpu->withheld && !is_listed && file[0])
            TEXT_ADD(minors, ",", "%s", file + strcspn(file, "0123456789"));
    }
    ARRAY_EACH (struct roster_entry, listed, roster->listed)
        memcpy(listed->device.withheld_minors, minors, sizeof minors);
}

static bool is_missing(const struct roster_entry *gpu)
{
    return !gpu->partner && !gpu->withheld;
}

static bool has_address(const struct proto_device *device, const struct proto_device *gpu)
{
    return strcmp(device->pci, gpu->pci) == 0;
}

/* HIP may give every partition the function 0. */
static bool has_slot(const struct proto_device *device, const struct proto_device *gpu)
{
    return device->vendor == PROTO_AMD &&
           strncmp(device->pci, gpu->pci, strcspn(gpu->pci, ".") + 1) == 0;
}

/* Under a hypervisor the two lists may differ in addresses, so any whole GPU can then match. */
static bool is_whole(const struct proto_device *device, const struct proto_device *gpu)
{
    (void)gpu;
    return !device->partition[0];
}

static void pair_up(struct roster *roster,
                    bool (*matches)(const struct proto_device *, const struct proto_device *))
{
    ARRAY_EACH (struct roster_entry, listed, roster->listed) {
        ARRAY_EACH (struct roster_entry, gpu, roster->expected) {
            if (!listed->partner && is_missing(gpu) && matches(&listed->device, &gpu->device)) {
                listed->partner = gpu;
                gpu->partner = listed;
            }
        }
    }
}

static size_t count_missing(const struct roster *roster)
{
    size_t count = 0;

    ARRAY_EACH (struct roster_entry, gpu, roster->expected)
        count += is_missing(gpu);
    return count;
}

/* If NVML accounts for all GPUs that are left out, only a file's own mode makes one missing. */
static void withhold_denied(struct roster *roster)
{
    if (count_missing(roster) > roster->denied)
        return;
    ARRAY_EACH (struct roster_entry, gpu, roster->expected)
        gpu->withheld |= refusal_of(roster, gpu->device.device_file) != EACCES;
}

static void explain(const struct roster *roster, const struct proto_device *gpu, char *cause,
                    size_t size)
{
    const struct proto_done *done = &roster->worker->done;
    const char *file = roster->control_file;

    if (refusal_of(roster, file) != EACCES)
        file = gpu->device_file;
    if (done->outcome == PROTO_OUTCOME_NO_LIBRARY)
        proto_clean_text(cause, size, done->message, strlen(done->message));
    else if (refusal_of(roster, file) == EACCES)
        snprintf(cause, size, "occd's user may not open %s; add it to that file's group", file);
    else if (roster->listed.length == 0 && refusal_of(roster, file) == ENOENT)
        snprintf(cause, size, "its device files, such as %s, have not been made", file);
    else
        snprintf(cause, size, "%s", roster->cause);
}

static void fail_for_all(const struct roster *roster)
{
    char names[MOST_NAMED * sizeof ", 0000:00:00.0"] = "", cause[PROTO_REASON_SIZE] = "";
    size_t count = 0;

    ARRAY_EACH (struct roster_entry, gpu, roster->expected) {
        if (!is_missing(gpu))
            continue;
        if (count == 0)
            explain(roster, &gpu->device, cause, sizeof cause);
        if (++count <= MOST_NAMED)
            TEXT_ADD(names, ", ", "%s", gpu->device.pci);
    }
    roster->worker->done.outcome = PROTO_OUTCOME_OK;
    worker_fail(roster->worker, PROTO_OUTCOME_FAILED,
                "the kernel driver has %zu GPU%s (%s%s), but the runtime finds none: %s", count,
                count == 1 ? "" : "s", names, count > MOST_NAMED ? ", ..." : "", cause);
}

/* Sends the missing GPUs that the kernel driver lists before `end`, or all for NULL. */
static void send_missing(struct roster *roster, const struct roster_entry *end,
                         int64_t *next_ordinal, int64_t *sent)
{
    ARRAY_EACH (struct roster_entry, gpu, roster->expected) {
        if (gpu == end)
            break;
        if (!is_missing(gpu) || gpu->device.missing)
            continue;
        gpu->device.missing = true;
        gpu->device.ordinal = (*next_ordinal)++;
        explain(roster, &gpu->device, gpu->device.doubt, sizeof gpu->device.doubt);
        worker_send("device", &proto_device_message, &gpu->device);
        ++*sent;
    }
}

/* A missing GPU keeps its ordinal, so those after it count higher than this runtime does. */
static void send_all(struct roster *roster)
{
    int64_t next_ordinal = 0, missing = 0;

    ARRAY_EACH (struct roster_entry, listed, roster->listed) {
        struct proto_device *device = &listed->device;

        if (listed->partner)
            send_missing(roster, listed->partner, &next_ordinal, &missing);
        if (proto_given(device->ordinal)) {
            device->ordinal += missing;
            device->missing_before = missing ? missing : PROTO_UNSET;
            next_ordinal = device->ordinal + 1;
        }
        worker_send("device", &proto_device_message, device);
    }
    send_missing(roster, NULL, &next_ordinal, &missing);
}

void roster_report(struct roster *roster)
{
    const struct proto_done *done = &roster->worker->done;

    mark_withheld(roster);
    tell_of_withheld(roster);
    pair_up(roster, has_address);
    pair_up(roster, has_slot);
    pair_up(roster, is_whole);
    withhold_denied(roster);
    if (done->outcome == PROTO_OUTCOME_OK)
        send_all(roster);
    else if (done->outcome != PROTO_OUTCOME_FAILED && count_missing(roster) > 0)
        fail_for_all(roster);
    proto_buffer_free(&roster->listed);
    proto_buffer_free(&roster->expected);
}
