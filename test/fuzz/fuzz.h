/* What a fuzzer defines, as libFuzzer calls it. It reports a fault by crashing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Optional: called once, first. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
