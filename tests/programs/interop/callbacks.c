// The native side of callbacks.cs.
#include <pthread.h>

typedef struct { double real; long whole; } Mixed;
typedef struct { long items[5]; } Large;
typedef struct { void (*callback)(int); int count; } Work;

int apply(int (*callback)(int), int value) { return callback(value); }
int negate(int value) { return -value; }

double exchange(Mixed (*mixed)(Mixed, float), Large (*large)(int, int, int, int, int, Mixed, Large)) {
    Mixed small = mixed((Mixed){1.5, 2}, 4);
    Large big = large(1, 2, 3, 4, 5, small, (Large){{10, 20, 30, 40, 50}});
    return small.real + big.items[0] + big.items[4];
}

static void *work(void *argument) {
    Work *work = argument;
    for (int i = 0; i < work->count; i++) work->callback(i);
    return 0;
}

void on_threads(void (*callback)(int), int threads, int count) {
    pthread_t ids[16];
    Work each = {callback, count};
    for (int i = 0; i < threads; i++) pthread_create(&ids[i], 0, work, &each);
    for (int i = 0; i < threads; i++) pthread_join(ids[i], 0);
}
