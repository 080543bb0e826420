#include "proto/job.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

const char *const proto_outcome_names[] = {
    "", "ok", "no_library", "no_device", "busy", "unsupported", "failed", "pending", NULL};

static const struct proto_field probe_job_fields[] = {
    PROTO_MAP(proto_probe_job, device, &proto_device_message, .flags = PROTO_REQUIRED),
    PROTO_MAP(proto_probe_job, request, &proto_probe_request_message, .flags = PROTO_REQUIRED),
    PROTO_BOOL(proto_probe_job, only_if_idle),
};
PROTO_MESSAGE(proto_probe_job, probe_job_fields);

static const struct proto_field job_fields[] = {
    PROTO_COUNT(proto_job, version, .flags = PROTO_REQUIRED),
    PROTO_ENUM(proto_job, vendor, proto_vendor_names, .flags = PROTO_REQUIRED),
    PROTO_COUNT(proto_job, parent),
    PROTO_TEXT(proto_job, sysroot),
    PROTO_TEXT(proto_job, only),
    PROTO_OPTIONAL(proto_job, probe, &proto_probe_job_message),
};
PROTO_MESSAGE(proto_job, job_fields);

static const struct proto_field done_fields[] = {
    PROTO_ENUM(proto_done, outcome, proto_outcome_names, .flags = PROTO_REQUIRED),
    PROTO_TEXT(proto_done, message),
    PROTO_BOOL(proto_done, lasting),
    PROTO_BOOL(proto_done, kernels),
    PROTO_BOOL(proto_done, mps),
    PROTO_ENUM(proto_done, load, proto_load_names),
    PROTO_NOTES(proto_done, notes),
};
PROTO_MESSAGE(proto_done, done_fields);

/*
 * Any user can make a file of that name, and a daemon that was killed leaves its socket behind.
 * Linux answers a datagram socket with EPROTOTYPE if a process holds the other end, and with
 * ECONNREFUSED if none does. So the control daemon never sees a client.
 */
bool proto_mps_daemon_listens(const char *folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct stat file;

    snprintf(address.sun_path, sizeof address.sun_path, "%s/control",
             folder ? folder : "/tmp/nvidia-mps");
    if (lstat(address.sun_path, &file) < 0 || !S_ISSOCK(file.st_mode))
        return false;
    SCOPED_FD fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return true;
    int refusal = connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ? errno : 0;
    return refusal == EPROTOTYPE || (refusal == EACCES && file.st_uid == 0);
}
