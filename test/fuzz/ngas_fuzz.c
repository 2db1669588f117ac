/* What NGAS's clients and servers send: the input is tried as each header, as a document, and as an
 * id, which must stay text in all that is written about it. */
#include "fuzz.h"

#include "base/alloc.h"
#include "base/text.h"
#include "ngas/document.h"
#include "ngas/request.h"
#include "ngas/table.h"
#include "ngas/text.h"

#include <assert.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static void read_headers(const char *text, uint64_t size)
{
    ngas_parameters all = {0};
    ngas_parameters_add_header(&all, text);
    for (size_t i = 0; i < all.count; i++)
        assert(*all.entries[i].value && text_is_utf8(all.entries[i].value));
    ngas_parameters_free(&all);
    char *pair = ngas_basic_credentials(text);
    assert(!pair || strchr(pair, ':'));
    free(pair);
    uint64_t start, end;
    if (ngas_parse_range(text, size, &start, &end) == PQ_OK)
        assert(start < end && end <= size);
    crc_parse(text, &(uint32_t){0});
    free(ngas_document_value(text, "Status", "Status"));
}

static void write_document(const char *id)
{
    ngas_file file = {id, id, id, id, id, .version = 7};
    char *document = ngas_document(&(ngas_status){false, id, NGAS_DAMAGED, id, &file}, 0);
    char *message = ngas_document_value(document, "Status", "Message");
    char *version = ngas_document_value(document, "FileStatus", "FileVersion");
    char *echo = ngas_document_value(document, "FileStatus", "FileId");
    assert(!strstr(message, "NGAMS_INFO") && !strcmp(version, "7"));
    assert(!ngas_is_printable_ascii(id) || !strcmp(echo, id));
    free(echo);
    free(version);
    free(message);
    free(document);
}

static void write_table(const char *id)
{
    char *text;
    size_t size;
    ngas_table table = {must_open_text(&text, &size), TABLE_JSON,
                        .names = (const char *const[]){"id", NULL}};
    ngas_table_begin(&table);
    ngas_cell_text(&table, id);
    ngas_table_end(&table);
    fclose(table.out);
    json_t *rows = json_loads(text, 0, NULL);
    const char *echo = json_string_value(json_object_get(json_array_get(rows, 0), "id"));
    assert(echo && (!text_is_utf8(id) || !strcmp(echo, id)));
    json_decref(rows);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memcpy(must_alloc(size + 1, 1), data, size);
    read_headers(text, size);
    write_document(text);
    write_table(text);
    ngas_name name = ngas_upload_name(text);
    assert(*name.text && ngas_is_printable_ascii(name.text) && !strpbrk(name.text, "/\";"));
    free(text);
    return 0;
}
