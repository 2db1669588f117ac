#include "cli/common/whole_files.h"
#include "cli/ldm/ldm.h"
#include "pq/inspect.h"
#include "pq/reader.h"
#include "product/gap.h"
#include "product/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

typedef struct cat {
    int output;      /* -1: none */
    hasher *hashing; /* with -c */
    bool follow, with_origin;
    bool missed;
    whole_files files;
    uint64_t count, products; /* whole files; and all that was read, segments too */
} cat;

static bool is_signed_as(hasher *hashing, const whole_file *file, pq_signing signing)
{
    pq_info again = file->info;
    again.signing = (uint8_t)signing;
    return hasher_start(hashing, &again, NULL) == PQ_OK && whole_file_copy(file, -1, hashing) &&
           hasher_finish(hashing, &again, NULL) == PQ_OK &&
           memcmp(again.signature, file->info.signature, PQ_SIGNATURE_SIZE) == 0;
}

static pq_status put(cat *state, const pq_product *product, pq_error *error)
{
    whole_file file;
    state->products++;
    if ((product_is_reserved(&product->info) && !pq_segment_of(&product->info, NULL)) ||
        !whole_files_add(&state->files, product, &file))
        return PQ_OK;
    state->count++;
    ldm_log_product(&file.info, state->with_origin);
    if (state->hashing && !is_signed_as(state->hashing, &file, PQ_SIGN_CONTENT) &&
        !is_signed_as(state->hashing, &file, PQ_SIGN_DEFAULT))
        ldm_log(LDM_ERROR, "signature mismatch: %s", file.info.id);
    if (state->output >= 0 && !whole_file_copy(&file, state->output, NULL))
        return error_system(error, "cannot write the output");
    return PQ_OK;
}

static void complain(const char *message)
{
    ldm_log(LDM_WARN, "%s", message);
}

static void note_gap(cat *state, const pq_gap *gap)
{
    ldm_log(LDM_WARN, "gap: %s", gap_show(gap).text);
    state->missed |= gap_is_missed(gap);
}

static pq_status copy_all(cat *state, pq_reader *reader, pq_error *error)
{
    pq_status status = PQ_OK;
    while (status == PQ_OK && !cli_stopped(NULL)) {
        pq_product product;
        pq_gap gap;
        pq_status found = pq_read(reader, &product, &gap, error);
        if (found == PQ_OK)
            status = put(state, &product, error);
        else if (found == PQ_GAP)
            note_gap(state, &gap);
        else if (found == PQ_END && state->follow)
            pq_wait(reader, 1000);
        else
            return found == PQ_END ? PQ_OK : found;
    }
    return status;
}

static pq_status check_count(pq *queue, uint64_t count, pq_error *error)
{
    pq_stats stats;
    pq_status status = pq_stat(queue, &stats, error);
    if (status != PQ_OK || stats.products == count)
        return status;
    return error_set(error, PQ_DAMAGED,
                     "%" PRIu64 " products were read, and the queue has %" PRIu64, count,
                     stats.products);
}

static pq_status cat_queue(const ldm_args *args, pq *queue, pq_reader *reader, cat *state,
                           pq_error *error)
{
    const char *path = args->flags['s'] ? NULL : args->operands[0];
    state->output = args->flags['s'] ? -1 : STDOUT_FILENO;
    if (path && (state->output = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) < 0)
        return error_system(error, "cannot write %s", path);
    pq_status status = args->flags['c'] ? hasher_new(&state->hashing, error) : PQ_OK;
    if (state->follow)
        cli_catch_stops(false);
    if (status == PQ_OK)
        status = copy_all(state, reader, error);
    whole_files_end(&state->files);
    ldm_log(LDM_NOTE, "Number of products %" PRIu64, state->count);
    hasher_free(state->hashing);
    if (path && close(state->output) != 0 && status == PQ_OK)
        status = error_system(error, "cannot write %s", path);
    if (status != PQ_OK)
        return status;
    if (args->flags['s']) /* scripts make a new queue if this fails, which a loss does not call for
                           */
        return check_count(queue, state->products, error);
    return state->missed || state->files.broken
               ? error_set(error, PQ_GAP, "some products were lost before their turn")
               : PQ_OK;
}

static int run(const ldm_args *args)
{
    int64_t since = 0, interval = 0;
    selector *selection = NULL;
    pq *queue;
    if (!ldm_offset(args, &since) || !ldm_seconds(args, 'i', &interval) ||
        !ldm_selection(args, &selection) || !ldm_open_queue(args, &queue)) {
        selector_free(selection);
        return LDM_FAILED;
    }
    cat state = {
        .follow = interval > 0, .with_origin = args->flags['O'], .files.complain = complain};
    pq_reader *reader = NULL;
    pq_error error;
    pq_status status = pq_reader_new(
        queue, selection, PQ_READ_SEGMENTS | PQ_READ_RESERVED | PQ_READ_PACING, &reader, &error);
    if (status == PQ_OK)
        status = pq_reader_seek_time(reader, since, &error);
    if (status == PQ_OK)
        status = cat_queue(args, queue, reader, &state, &error);
    pq_reader_close(reader);
    pq_close(queue);
    selector_free(selection);
    return status == PQ_OK ? 0 : ldm_fail(&error, LDM_FAILED);
}

const ldm_command pqcat_ldm = {
    "pqcat", "f:p:o:i:csOq:",
    "[-f feed] [-p pattern] [-o offset] [-i interval] [-c] [-s] [-O] [-q queue] [outfile]", 1, run};
