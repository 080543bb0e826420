/* An interposer of the usual kind, which finds what it wraps with RTLD_NEXT. */
#include <dlfcn.h>
#include <stdio.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int puts(const char *text)
{
    int (*next)(const char *) = (int (*)(const char *))dlsym(RTLD_NEXT, "puts");

    fputs("next: ", stdout);
    return next(text);
}
