/* The methods that a collection calls, which cannot be managed code. */
static void *held;
static int disconnections;
static int succeed(void *self) { return 0; }
static int count(void *self) { return 1; }
static int disconnect(void *self) { disconnections++; return 0; }
static int find_targets(void *self, int (***callback)(void *, void *)) { return (*callback)[3](callback, held); }
static void *tracker_methods[] = {0, count, count, succeed, disconnect, find_targets, 0, succeed, succeed, succeed};
static void *manager_methods[] = {0, count, count, succeed, succeed, succeed, succeed};
static void *tracker = tracker_methods, *manager = manager_methods;

void *new_manager(void) { return &manager; }
int disconnected(void) { return disconnections; }

void *new_tracker(void *query, void *get_manager, void *target) {
    tracker_methods[0] = query;
    tracker_methods[6] = get_manager;
    held = target;
    return &tracker;
}
