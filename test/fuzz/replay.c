/* Stands in for libFuzzer under `make check`: gives a fuzzer its seeds, and then the same blind
 * mutations of them on every run. With files as arguments, it runs just those. */
#include "fuzz.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/io.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#pragma weak LLVMFuzzerInitialize

enum { INPUT_MAX = 1 << 16, MUTATIONS = 3000, EDITS_MAX = 6, RUN_MAX = 64 };

/* A fuzzer that is slow for each input gets through fewer of them. */
#define TIME_LIMIT (3 * SECOND)

typedef struct input {
    size_t size;
    uint8_t bytes[INPUT_MAX];
} input;

/* From a block of exactly its size, so that ASan sees a read past the end. */
static void run(const input *given)
{
    uint8_t *copy = must_resize(NULL, MAX(given->size, 1), 1);
    LLVMFuzzerTestOneInput(memcpy(copy, given->bytes, given->size), given->size);
    free(copy);
}

static void load(const char *path, input *loaded)
{
    int fd = open(path, O_RDONLY);
    ssize_t size = fd < 0 ? -1 : read_full(fd, loaded->bytes, INPUT_MAX);
    if (size < 0)
        err(EXIT_FAILURE, "%s", path);
    close(fd);
    loaded->size = (size_t)size;
}

static size_t below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

/* Replaces a short run of bytes with another: random ones, or a copy from elsewhere in it. */
static void edit(input *text, unsigned *seed)
{
    uint8_t added[RUN_MAX];
    size_t at = below(seed, text->size + 1), from = below(seed, text->size + 1);
    size_t longest = below(seed, 2) ? 1 : RUN_MAX;
    size_t length = below(seed, longest + 1), cut = below(seed, 2) ? length : below(seed, longest);
    bool copying = below(seed, 2);
    cut = MIN(cut, text->size - at);
    length = MIN(length, INPUT_MAX - text->size + cut);
    for (size_t i = 0; i < length; i++)
        added[i] = copying && from + i < text->size ? text->bytes[from + i] : (uint8_t)rand_r(seed);
    memmove(text->bytes + at + length, text->bytes + at + cut, text->size - at - cut);
    memcpy(text->bytes + at, added, length);
    text->size += length - cut;
}

static size_t run_mutations(const input *seeds, size_t count)
{
    static input mutant;
    unsigned seed = 1;
    size_t done = 0;
    for (int64_t end = clock_steady() + TIME_LIMIT; done < MUTATIONS && clock_steady() < end;) {
        /* Every other one builds on the last, so that inputs grow even from no seeds. */
        if (count && done % 2 == 0)
            mutant = seeds[below(&seed, count)];
        for (size_t edits = below(&seed, EDITS_MAX) + 1; edits > 0; edits--)
            edit(&mutant, &seed);
        run(&mutant);
        done++;
    }
    return done;
}

static glob_t find_seeds(void)
{
    const char *source = getenv("PQRELAY_SOURCE"), *name = program_invocation_short_name;
    char *pattern = must_format("%s/test/fuzz/seeds/%.*s/*", source ? source : ".",
                                (int)(strlen(name) - strlen("_fuzz")), name);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    free(pattern);
    return found;
}

int main(int argc, char **argv)
{
    glob_t found = find_seeds();
    char **paths = argc > 1 ? argv + 1 : found.gl_pathv;
    size_t count = argc > 1 ? (size_t)argc - 1 : found.gl_pathc;
    input *seeds = must_alloc(count + 1, sizeof *seeds); /* the last is empty */
    for (size_t i = 0; i < count; i++)
        load(paths[i], &seeds[i]);
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&argc, &argv);
    for (size_t i = 0; i <= count; i++)
        run(&seeds[i]);
    printf("%zu inputs survived\n", count + 1 + (argc > 1 ? 0 : run_mutations(seeds, count)));
    free(seeds);
    globfree(&found);
    return EXIT_SUCCESS;
}
