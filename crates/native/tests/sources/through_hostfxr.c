/* Embeds .NET as its documentation says to. The arguments are libhostfxr.so, a runtimeconfig.json and an assembly. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **words) {
    enum { LOAD_ASSEMBLY_AND_GET_FUNCTION_POINTER = 5 };
    const char *unmanaged_callers_only = (const char *)-1;
    void *library = dlopen(words[1], RTLD_NOW), *context;
    int (*initialize)(const char *, void *, void **) = dlsym(library, "hostfxr_initialize_for_runtime_config");
    int (*get_delegate)(void *, int, void *) = dlsym(library, "hostfxr_get_runtime_delegate");
    int (*load)(const char *, const char *, const char *, const char *, void *, void *);
    void (*describe)(void);
    if (count != 4 || initialize(words[2], NULL, &context) != 0 ||
        get_delegate(context, LOAD_ASSEMBLY_AND_GET_FUNCTION_POINTER, &load) != 0 ||
        load(words[3], "Meter, meter", "DescribeForC", unmanaged_callers_only, NULL, &describe) != 0)
        return 1;
    describe();
    return 0;
}
