// The native half of the basic kinds. The generated ones follow.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uchar.h>

static char notes[1 << 20];
static size_t noted;
static uint64_t state;

static uint64_t next(void) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state ^ state >> 29;
}

static void note(uint64_t value) { noted += snprintf(notes + noted, sizeof notes - noted, " %lx", value); }

// Gives what has been shown, and starts again.
const char *take_notes(uint64_t seed) {
    notes[noted] = 0;
    noted = 0;
    state = seed;
    return notes;
}

// A value that is shown as its bits. It may lie at any address.
#define SCALAR(name, type, random) \
    typedef type name; \
    static void make_##name(name *it) { name value = (random); memcpy(it, &value, sizeof value); } \
    static void show_##name(name *it) { uint64_t bits = 0; memcpy(&bits, it, sizeof *it); note(bits); }

#define RUN(name, element, count) \
    typedef struct { element items[count]; } name; \
    static void make_##name(name *it) { for (int i = 0; i < count; i++) make_##element(&it->items[i]); } \
    static void show_##name(name *it) { for (int i = 0; i < count; i++) show_##element(&it->items[i]); }

#define POINTER(name, target, may_be_null) \
    typedef target *name; \
    static void fill_##name(name *it) { if (*it) make_##target(*it); } \
    static void make_##name(name *it) { *it = next() % 8 || !may_be_null ? calloc(3, sizeof(target)) : NULL; fill_##name(it); } \
    static void show_##name(name *it) { note(*it != NULL); if (*it) show_##target(*it); }

#define TEXT(name, unit, ...) \
    typedef unit *name; \
    static void fill_##name(name *it) { \
        static const unit texts[][16] = { __VA_ARGS__ }; \
        if (*it) memcpy(*it, texts[next() % 3], sizeof texts[0]); \
    } \
    static void make_##name(name *it) { *it = next() % 8 ? malloc(64 * sizeof(unit)) : NULL; fill_##name(it); } \
    static void show_##name(name *it) { \
        uint64_t sum = *it != NULL; \
        for (unit *at = *it; at && *at; at++) sum = sum * 31 + *at; \
        note(sum); \
    }

SCALAR(i8, int8_t, next())
SCALAR(u8, uint8_t, next())
SCALAR(i16, int16_t, next())
SCALAR(u16, uint16_t, next())
SCALAR(i32, int32_t, next())
SCALAR(u32, uint32_t, next())
SCALAR(i64, int64_t, next())
SCALAR(u64, uint64_t, next())
SCALAR(f32, float, (int16_t)next() / 8.0)
SCALAR(f64, double, (int32_t)next() / 8.0)
SCALAR(flag_u8, uint8_t, next() % 3 << 6)
SCALAR(flag_i32, int32_t, next() % 3 << 16)
SCALAR(letter, char, 'a' + next() % 26)
SCALAR(date, double, next() % 400000 / 8.0)
SCALAR(scale, uint32_t, next() % 9 << 16 | next() % 2 << 31)
SCALAR(two_u8, uint8_t, 2)
SCALAR(two_i32, int32_t, 2)
SCALAR(two_i64, int64_t, 2)
RUN(guid, u32, 4)
TEXT(utf8, char, "", "native", "größer €")
TEXT(utf16, char16_t, u"", u"wide", u"größer 𝄞")

typedef struct { scale scale; u32 high; u64 low; } decimal;
static void make_decimal(decimal *it) { make_scale(&it->scale); make_u32(&it->high); make_u64(&it->low); }
static void show_decimal(decimal *it) { show_scale(&it->scale); show_u32(&it->high); show_u64(&it->low); }

// The characters follow a word whose last four bytes hold their length in bytes.
typedef char16_t *bstr;
static void make_bstr(bstr *it) {
    char *block = malloc(64);
    uint32_t length = next() % 6 * 2;
    memcpy(block + 4, &length, 4);
    memcpy(block + 8, u"ba\0sic", 14);
    *it = (bstr)(block + 8);
}
static void show_bstr(bstr *it) {
    show_utf16(it);
    if (*it) show_u32((u32 *)*it - 1);
}

typedef int (*step)(int);
static int twice(int value) { return 2 * value; }
static void make_step(step *it) { *it = next() % 4 ? twice : NULL; }
static void show_step(step *it) { note(*it ? (*it)(7) : -1); }

