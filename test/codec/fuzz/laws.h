/* What must hold for any input. Each is a libFuzzer target, and aborts on a breach. */
#ifndef TEST_CODEC_LAWS_H
#define TEST_CODEC_LAWS_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : breach(__FILE__, __LINE__, #condition))

static inline _Noreturn void breach(const char *file, int line, const char *condition) {
    (void)fprintf(stderr, "%s:%d: broken law: %s\n", file, line, condition);
    abort();
}

int scan_laws(const uint8_t *data, size_t size);
int number_laws(const uint8_t *data, size_t size);
int json_laws(const uint8_t *data, size_t size);
int array_laws(const uint8_t *data, size_t size);

#endif
