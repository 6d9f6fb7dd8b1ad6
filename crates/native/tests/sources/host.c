/* Calls the library in the file that it is given, and is called back. */
#include <cilica.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(cilica_status status) {
    if (status != CILICA_OK) {
        fprintf(stderr, "%s\n", cilica_last_error());
        exit(1);
    }
}

static const char *halve(void *calls, const cilica_value *arguments, size_t count, cilica_value *result) {
    ++*(int *)calls;
    *result = (cilica_value){CILICA_DOUBLE, .real = arguments[count - 1].integer / 2.0};
    return arguments[0].integer < 0 ? "no negative numbers" : NULL;
}

int main(int count, char **words) {
    cilica_runtime *runtime;
    cilica_value assembly, type, name = {CILICA_STRING, .text = "Meter"}, meter, function, callback, result;
    check(cilica_start(&(cilica_options){.keep_events = true}, &runtime));
    check(cilica_load(runtime, words[count - 1], &assembly));
    check(cilica_call(assembly.object, "GetType", &name, 1, &type));
    check(cilica_new(type.object, &(cilica_value){CILICA_STRING, .text = "gås"}, 1, &meter));
    check(cilica_set(meter.object, "Reading", (cilica_value){CILICA_INT32, .integer = 5}));
    check(cilica_get(meter.object, "Label", &result));
    printf("%s\n", result.text);
    cilica_release(result);

    int calls = 0;
    check(cilica_get_type(runtime, "System.Func`2[System.Int32,System.Double]", &function));
    check(cilica_callback(runtime, function.object, halve, &calls, &callback));
    check(cilica_call(meter.object, "Convert", &callback, 1, &result));
    printf("%.1f after %d call\n", result.real, calls);
    check(cilica_set(meter.object, "Reading", (cilica_value){CILICA_INT32, .integer = -1}));
    cilica_status status = cilica_call(meter.object, "Convert", &callback, 1, NULL);
    printf("%d %s\n", status == CILICA_EXCEPTION, cilica_last_error());

    int (*add)(int, int);
    check(cilica_function_pointer(type.object, "Add", (void **)&add));
    printf("%d\n", add(40, 2));
    for (cilica_event event; cilica_next_event(runtime, &event); cilica_release(event.method))
        if (event.kind == CILICA_BASELINE_CODE && strstr(event.method.text, "Meter:Convert") == event.method.text)
            printf("compiled Convert\n");

    status = cilica_call_static(type.object, "Quit", NULL, 0, NULL);
    printf("%d %s\n", status == CILICA_ENDED, cilica_last_error());
    cilica_value held[] = {assembly, type, meter, function, callback};
    for (size_t index = 0; index < sizeof held / sizeof *held; index++) cilica_release(held[index]);
    printf("unloaded %d\n", cilica_unload(runtime));

    int code;
    const char *arguments[] = {"from", "C", NULL};
    fflush(stdout);
    check(cilica_start(&(cilica_options){.application = words[count - 1], .arguments = arguments}, &runtime));
    check(cilica_run_main(runtime, &code));
    return cilica_unload(runtime) ? code : 1;
}
