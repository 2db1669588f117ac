#include "relay/mirror/answer.h"

#include "product/description.h"

#include <stdlib.h>

typedef struct tally {
    const mirror_request *request;
    uint64_t count, sum;
} tally;

static bool add_up(void *context, const catalogue_row *row)
{
    tally *run = context;
    if (strcmp(row->info.id, run->request->id) != 0) {
        run->count++;
        run->sum += mirror_fingerprint(&row->info);
    }
    return run->count <= run->request->number;
}

/* A file that is in two places makes its range differ, which costs only a list. */
static pq_status compare(offer *files, const mirror_request *request, bool *equal, pq_error *error)
{
    tally run = {.request = request};
    pq_status status = PQ_OK;
    for (size_t i = 0; i < offer_places(files) && status == PQ_OK; i++)
        status = offer_visit(files, i, request->id, request->through, add_up, &run, error);
    *equal = run.count == request->number && run.sum == request->hash;
    return status;
}

typedef struct page {
    const char *after;
    catalogue_list found;
    size_t first;    /* of the place that is being read */
    const char *cut; /* the last id that every place so far has been read through; NULL: all */
} page;

/* The files of one id stay together. */
static bool add_to_page(void *context, const catalogue_row *row)
{
    page *list = context;
    size_t count = list->found.count;
    if (count - list->first >= MIRROR_RANGE &&
        strcmp(row->info.id, list->found.rows[count - 1]->info.id) != 0) {
        list->cut = list->found.rows[count - 1]->info.id;
        return false;
    }
    return !strcmp(row->info.id, list->after) || catalogue_list_add(&list->found, row);
}

static int64_t upload_version(const pq_info *info)
{
    return product_is_upload(info) ? info->version : 0;
}

/* An id's uploads go in their order, so that they are filed as they were here. */
static int compare_files(const void *left, const void *right)
{
    const pq_info *a = &(*(catalogue_row *const *)left)->info;
    const pq_info *b = &(*(catalogue_row *const *)right)->info;
    int order = strcmp(a->id, b->id);
    if (order)
        return order;
    if (upload_version(a) != upload_version(b))
        return upload_version(a) < upload_version(b) ? -1 : 1;
    uint64_t first = mirror_fingerprint(a), second = mirror_fingerprint(b);
    return (first > second) - (first < second);
}

static void send_page(const page *list, outbox *box)
{
    catalogue_row **rows = list->found.rows;
    if (rows)
        qsort((void *)rows, list->found.count, sizeof(catalogue_row *), compare_files);
    for (size_t i = 0; rows && i < list->found.count; i++) {
        if (list->cut && strcmp(rows[i]->info.id, list->cut) > 0)
            break;
        if (!i || compare_files((void *)&rows[i - 1], (void *)&rows[i]) != 0)
            outbox_entry(box, &rows[i]->info);
    }
    outbox_text(box, MIRROR_DONE, list->cut ? list->cut : "");
}

pq_status answer_range(offer *files, const mirror_request *request, outbox *box, pq_error *error)
{
    bool equal = false;
    pq_status status =
        request->verb == MIRROR_COMPARE ? compare(files, request, &equal, error) : PQ_OK;
    page list = {.after = request->id};
    for (size_t i = 0; !equal && i < offer_places(files) && status == PQ_OK; i++) {
        list.first = list.found.count;
        status = offer_visit(files, i, request->id, list.cut ? list.cut : request->through,
                             add_to_page, &list, error);
    }
    if (status == PQ_OK)
        send_page(&list, box);
    catalogue_list_clear(&list.found);
    return status;
}
