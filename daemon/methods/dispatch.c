/* Finds a request's method, and checks that the caller may use it. */
#include "daemon/methods/methods.h"

static method_handler method_hello;

static const struct method {
    const char *name;
    size_t length;
    method_handler *handler;
    bool for_admins;
} methods[] = {
#define METHOD(name, for_admins) {#name, sizeof #name - 1, method_##name, for_admins}
    METHOD(fit, false),    METHOD(occupancy, false), METHOD(limiter, false), METHOD(batch, false),
    METHOD(sweep, false),  METHOD(place, false),     METHOD(hello, false),   METHOD(devices, false),
    METHOD(status, false), METHOD(probe, true),      METHOD(rescan, true),   METHOD(pause, true),
    METHOD(resume, true),
};

static enum request_outcome method_hello(struct request *request)
{
    struct proto_hello hello = {.name = "occd",
                                .version = OCCD_BUILD_VERSION,
                                .protocol = PROTO_VERSION,
                                .admin = request->admin};

    if (request_decode(request, &proto_nothing_message, &hello) < 0)
        return REQUEST_FAILED;
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        proto_note(&hello.methods, methods[i].name);
    proto_encode(&proto_hello_message, &hello, request->reply);
    return REQUEST_DONE;
}

static enum request_outcome deny(struct request *request, const struct method *method)
{
    context_of(request)->server->counters->denied++;
    log_client_event(context_of(request)->server->log, "denied %s to uid %u", method->name,
                     request->uid);
    return proto_fail(
        &request->error, PROTO_DENIED,
        "permission denied: %s is for admins (root, the daemon's user and its --admin-group)",
        method->name);
}

enum request_outcome dispatch_method(struct request *request)
{
    msgpack_object_str name = request->rpc.method;

    for (const struct method *method = methods; method < methods + COUNT_OF(methods); method++) {
        if (method->length != name.size || memcmp(method->name, name.ptr, name.size) != 0)
            continue;
        if (method->for_admins && !request->admin)
            return deny(request, method);
        if (!request->rpc.body)
            return proto_fail(&request->error, PROTO_INVALID,
                              "params must be an array that holds one map");
        return method->handler(request);
    }
    return proto_fail(&request->error, PROTO_UNKNOWN_METHOD, "unknown method '%.*s'",
                      (int)(name.size < 64 ? name.size : 64), name.ptr);
}
