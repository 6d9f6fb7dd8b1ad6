// The native side of parameters.cs.
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

intptr_t identity(intptr_t value) { return value; }
intptr_t second(intptr_t first, intptr_t value) { return value; }
int is_null(void *pointer) { return !pointer; }
void store(intptr_t *place, intptr_t value) { *place = value; }
void leave_alone(void *place) {}
void copy(void *to, const void *from, int count) { memcpy(to, from, count); }
void fill(void *to, int value, int count) { memset(to, value, count); }
size_t length(const char *text) { return strlen(text); }
char *duplicate(const char *text) { return text ? strdup(text) : NULL; }
int fail_with(int error) { if (error) errno = error; return -1; }
int status(int code, intptr_t *result) { *result = 77; return code; }
int status_with_text(int code, char **result) { *result = code < 0 ? NULL : strdup("fine"); return code; }
int call(int (*callback)(void), void *ignored) { return callback(); }

char *dump(const unsigned char *bytes, int count) {
    char *text = calloc(count + 1, 2);
    for (int i = 0; i < count; i++) sprintf(text + 2 * i, "%02x", bytes[i]);
    return text;
}

void replace_text(char **text) {
    free(*text);
    *text = strdup("replaced");
}

void squares(int **items, int *count) {
    *count = 4;
    *items = malloc(4 * sizeof(int));
    for (int i = 0; i < 4; i++) (*items)[i] = (i + 1) * (i + 1);
}

void words(short *count, char ***items) {
    *count = 2;
    *items = malloc(2 * sizeof(char *));
    (*items)[0] = strdup("one");
    (*items)[1] = NULL;
}

// A BSTR of three bytes.
void *odd_bstr(void) {
    char *block = calloc(1, 16);
    memcpy(block + 4, "\3\0\0\0A\0B", 7);
    return block + 8;
}

char *dump_bstr(unsigned char *text) { return dump(text - 4, 4 + *(int *)(text - 4)); }
