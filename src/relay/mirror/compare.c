/* The catalogue is cut into ranges, by id. The peer lists its files only where a range's sum
 * differs.
 */
#include "relay/mirror/pass.h"

#include "base/text.h"
#include "product/segment.h"
#include "relay/common/path_template.h"
#include "relay/filing/aside.h"
#include "relay/filing/medium/shelf.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct comparison {
    mirror_pass *pass;
    bool is_at_end;
    mirror_request range;
    size_t seen;
    char after[PQ_ID_MAX + 1], through[PQ_ID_MAX + 1];
    /* As they were after the last whole answer, to go back to if the next breaks off. */
    off_t noted;
    mirror_counts counted;
} comparison;

/* The files of one id stay together. Those that do not count still bound the time that it takes. */
static bool add_to_range(void *context, const catalogue_row *row)
{
    comparison *job = context;
    if (!strcmp(row->info.id, job->after))
        return true;
    if (*job->through && strcmp(row->info.id, job->through) != 0)
        return job->is_at_end = false;
    if (mirror_row_counts(row) && mirror_scope_has(&job->pass->scope, &row->info)) {
        job->range.number++;
        job->range.hash += mirror_fingerprint(&row->info);
    }
    if (++job->seen == MIRROR_RANGE)
        text_copy(job->through, sizeof job->through, row->info.id);
    return true;
}

static pq_status ask(void *context, pq_error *error)
{
    comparison *job = context;
    if (job->is_at_end)
        return PQ_END;
    text_copy(job->after, sizeof job->after, job->through);
    *job->through = '\0';
    job->range =
        (mirror_request){.verb = MIRROR_COMPARE, .id = job->after, .through = job->through};
    job->seen = 0;
    job->is_at_end = true;
    catalogue_from_id(job->pass->rows, job->after, add_to_range, job);
    if (job->is_at_end)
        *job->through = '\0';
    channel_ask(job->pass->link, &job->range);
    return catalogue_commit(job->pass->rows, error);
}

static void note_lacking(FILE *lacking, const void *description, size_t size)
{
    fwrite(&(uint32_t){(uint32_t)size}, sizeof(uint32_t), 1, lacking);
    fwrite(description, 1, size, lacking);
}

static void take_entry(mirror_pass *pass, const mirror_reply *entry)
{
    const pq_info *info = &entry->info;
    if (product_is_reserved(info) || !mirror_scope_has(&pass->scope, info) ||
        !pass_lacks(pass, info, NULL))
        return;
    note_lacking(pass->lacking, entry->body.bytes, entry->body.size);
    pass->counts->wanted++;
    pass->counts->wanted_bytes += info->size;
}

static pq_status finish_answer(comparison *job, const mirror_request *request, const char *cut,
                               pq_error *error)
{
    mirror_pass *pass = job->pass;
    if (*cut && strcmp(cut, request->id) <= 0)
        return error_set(error, PQ_INVALID, "the peer's list does not move on");
    if (*cut)
        channel_ask(pass->link,
                    &(mirror_request){.verb = MIRROR_LIST, .id = cut, .through = request->through});
    if (fflush(pass->lacking) != 0 || ferror(pass->lacking))
        return error_system(error, "cannot write a temporary file");
    job->noted = ftello(pass->lacking);
    job->counted = *pass->counts;
    pass_show_progress(pass);
    return catalogue_commit(pass->rows, error);
}

static pq_status take_reply(void *context, mirror_request *request, const mirror_reply *reply,
                            pq_error *error)
{
    comparison *job = context;
    if (reply->kind == MIRROR_DONE)
        return finish_answer(job, request, reply->body.bytes, error);
    if (reply->kind != MIRROR_ENTRY)
        return error_set(error, PQ_INVALID, "%s",
                         reply->kind == MIRROR_UNABLE ? (const char *)reply->body.bytes
                                                      : "the peer's list is malformed");
    take_entry(job->pass, reply);
    return PQ_OK;
}

static void go_back(void *context)
{
    comparison *job = context;
    fseeko(job->pass->lacking, job->noted, SEEK_SET);
    *job->pass->counts = job->counted;
}

pq_status pass_compare(mirror_pass *pass, pq_error *error)
{
    comparison job = {.pass = pass, .counted = *pass->counts};
    pq_status status =
        channel_run(pass->link, &(channel_hooks){ask, take_reply, go_back, &job}, error);
    if (status == PQ_OK && ftruncate(fileno(pass->lacking), job.noted) != 0)
        return error_system(error, "cannot write a temporary file");
    rewind(pass->lacking);
    return status;
}

bool pass_next_lacking(mirror_pass *pass, uint8_t description[DESCRIPTION_MAX], pq_info *info)
{
    uint32_t size;
    return fread(&size, sizeof size, 1, pass->lacking) == 1 && size <= DESCRIPTION_MAX &&
           fread(description, 1, size, pass->lacking) == size &&
           description_decode(description, size, info);
}

/* Reading may take longer than the peer would wait, so the session ends first. */
static bool is_at(mirror_pass *pass, const char *directory, const char *path, const pq_info *info)
{
    const client_target *peer = &pass->job->peer;
    shelf_file file;
    bool same = shelf_open((shelf){.top = directory}, path, &file) == 0;
    if (same) {
        channel_hang_up(pass->link);
        same = shelf_has_bytes(&file, info, peer->stopped, peer->context);
    }
    shelf_close(&file);
    return same;
}

static bool is_in_folder(mirror_pass *pass, const char *directory, const pq_info *info)
{
    char below[FILED_PATH_MAX];
    if (path_template_expand("%id", info, below))
        return false;
    char *kept = product_is_upload(info) ? aside_version_path(below, info) : NULL;
    bool is_there =
        (kept && is_at(pass, directory, kept, info)) || is_at(pass, directory, below, info);
    free(kept);
    return is_there;
}

pq_status pass_spare_present(mirror_pass *pass, const char *directory, pq_error *error)
{
    FILE *rest = tmpfile();
    if (!rest)
        return error_system(error, "cannot make a temporary file");
    uint8_t description[DESCRIPTION_MAX];
    for (pq_info info; pass_next_lacking(pass, description, &info);) {
        if (is_in_folder(pass, directory, &info)) {
            pass->counts->wanted--;
            pass->counts->wanted_bytes -= info.size;
        } else {
            note_lacking(rest, description, description_size(&info));
        }
    }
    bool failed = ferror(pass->lacking) || fflush(rest) != 0 || ferror(rest);
    fclose(pass->lacking);
    rewind(pass->lacking = rest);
    return failed ? error_system(error, "cannot write a temporary file") : PQ_OK;
}
