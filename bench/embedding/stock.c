/* Prints the nanoseconds of a call through a function pointer from hostfxr. The arguments are libhostfxr.so, a
 * runtimeconfig.json and calls.dll. */
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **words) {
    enum { LOAD_ASSEMBLY_AND_GET_FUNCTION_POINTER = 5, CALLS = 10000000, ROUNDS = 15 };
    const char *unmanaged_callers_only = (const char *)-1;
    void *library = dlopen(words[1], RTLD_NOW), *context;
    int (*initialize)(const char *, void *, void **) = dlsym(library, "hostfxr_initialize_for_runtime_config");
    int (*get_delegate)(void *, int, void *) = dlsym(library, "hostfxr_get_runtime_delegate");
    int (*load)(const char *, const char *, const char *, const char *, void *, void *);
    int (*add)(int, int);
    if (count != 4 || initialize(words[2], NULL, &context) != 0 ||
        get_delegate(context, LOAD_ASSEMBLY_AND_GET_FUNCTION_POINTER, &load) != 0 ||
        load(words[3], "Calls, calls", "AddForC", unmanaged_callers_only, NULL, &add) != 0)
        return 1;
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        int sum = 0;
        double start = now();
        while (sum < CALLS) sum = add(sum, 1);
        double each = (now() - start) / CALLS;
        if (each < best) best = each;
    }
    printf("call %f\n", best);
    return 0;
}
