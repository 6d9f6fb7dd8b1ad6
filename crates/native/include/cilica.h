/* Runs .NET 10 code inside a C program. Link with -lcilica_native. docs/embedding.md has an example.
 *
 * Any thread may call any function. Text is UTF-8. Release a runtime's objects before unloading it. */
#ifndef CILICA_H
#define CILICA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cilica_runtime cilica_runtime;
/* Any managed object. An assembly is a System.Reflection.Assembly, and a type a System.Type. */
typedef struct cilica_object cilica_object;

typedef enum {
    CILICA_OK,
    CILICA_EXCEPTION, /* Managed code has thrown, and the runtime goes on. */
    CILICA_ENDED,     /* The runtime has exited, crashed or been stopped. */
    CILICA_FAILED
} cilica_status;

/* What went wrong in this thread's last call that failed. It is good until the next does. */
const char *cilica_last_error(void);

typedef enum {
    CILICA_NULL,
    CILICA_BOOL,
    CILICA_INT32, /* Results of smaller types come as this. */
    CILICA_INT64, /* And those of unsigned and native types as this. */
    CILICA_FLOAT,
    CILICA_DOUBLE,
    CILICA_STRING,
    CILICA_OBJECT
} cilica_kind;

/* Arguments stay the caller's. A result's text or object is the caller's too, until cilica_release. */
typedef struct {
    cilica_kind kind;
    union {
        int64_t integer;
        double real;
        const char *text;
        cilica_object *object;
    };
} cilica_value;

void cilica_release(cilica_value value);

/* All zeros give the class library alone, with the process's streams and no limit. */
typedef struct {
    const char *application;
    const char *const *arguments; /* Ends with NULL. */
    size_t memory_limit;
    const int *streams[3]; /* Descriptors for standard input, output and error. They are copied. */
    bool require_verifiable;
    bool keep_events; /* For cilica_next_event. */
} cilica_options;

cilica_status cilica_start(const cilica_options *options, cilica_runtime **runtime);
/* CILICA_ENDED if it crashed or was stopped. */
cilica_status cilica_run_main(const cilica_runtime *runtime, int *exit_code);
void cilica_stop(const cilica_runtime *runtime);
/* False if a thread is still in a native library: the work then ends in the background. */
bool cilica_unload(cilica_runtime *runtime);

cilica_status cilica_load(const cilica_runtime *runtime, const char *path, cilica_value *assembly);
cilica_status cilica_load_bytes(const cilica_runtime *runtime, const void *image, size_t size, cilica_value *assembly);
/* As Type.GetType. An assembly has the methods "GetType" and "GetExportedTypes", and a type has "GetMembers". */
cilica_status cilica_get_type(const cilica_runtime *runtime, const char *name, cilica_value *type);

/* Public members, by name and by the types of the arguments. A result may be NULL, which drops it. */
cilica_status cilica_new(const cilica_object *type, const cilica_value *arguments, size_t count, cilica_value *result);
cilica_status cilica_call(const cilica_object *object, const char *name, const cilica_value *arguments, size_t count,
                          cilica_value *result);
cilica_status cilica_call_static(const cilica_object *type, const char *name, const cilica_value *arguments,
                                 size_t count, cilica_value *result);
/* A field or a property. */
cilica_status cilica_get(const cilica_object *object, const char *name, cilica_value *result);
cilica_status cilica_set(const cilica_object *object, const char *name, cilica_value value);

/* A C function for the type's only static method of this name. An exception that reaches it ends the runtime. */
cilica_status cilica_function_pointer(const cilica_object *type, const char *name, void **function);

/* The arguments are lent for the call, and the result is copied. Returns NULL, or the message of an exception. */
typedef const char *(*cilica_handler)(void *context, const cilica_value *arguments, size_t count, cilica_value *result);
/* A delegate of this type, which calls the handler on whichever thread invokes it. */
cilica_status cilica_callback(const cilica_runtime *runtime, const cilica_object *type, cilica_handler handler,
                              void *context, cilica_value *delegate);

typedef enum { CILICA_BASELINE_CODE, CILICA_OPTIMIZED_CODE, CILICA_YOUNG_COLLECTION, CILICA_FULL_COLLECTION } cilica_event_kind;

typedef struct {
    cilica_event_kind kind;
    cilica_value method; /* A string to release, or null. */
    size_t bytes;        /* Of the code, or of the heap's objects. */
    double pause_seconds;
} cilica_event;

/* Takes the oldest event, if there is one. */
bool cilica_next_event(const cilica_runtime *runtime, cilica_event *event);

#ifdef __cplusplus
}
#endif
#endif
