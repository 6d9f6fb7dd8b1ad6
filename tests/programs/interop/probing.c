// The native side of probing.cs.
int answer(void) { return 42; }
