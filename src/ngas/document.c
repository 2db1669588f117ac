#include "ngas/document.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "ngas/text.h"

#include <expat.h>
#include <inttypes.h>
#include <stdlib.h>

enum { HOST_MOST = 100 }; /* the C client takes 127 bytes */

static bool is_allowed_in_xml(uint32_t character)
{
    return character < ' ' ? strchr("\t\r\n", (int)character) != NULL : (character | 1) != 0xffff;
}

static void write_text(FILE *out, const char *text)
{
    while (*text) {
        uint32_t character = ngas_next_character(&text);
        if (character >= ' ' && character <= '~' && !strchr("<>&\"", (int)character))
            putc_unlocked((int)character, out);
        else
            fprintf(out, "&#%" PRIu32 ";", is_allowed_in_xml(character) ? character : 0xfffd);
    }
}

static void write_attribute(FILE *out, const char *name, const char *text)
{
    fprintf(out, " %s=\"", name);
    write_text(out, text);
    putc('"', out);
}

/* The C client takes the first "Name=" that it finds, so users' text comes last. */
static void write_status(FILE *out, const ngas_status *status, const char *host, int64_t now)
{
    fprintf(out,
            "  <Status Date=\"%s\" Version=\"pqrelay\" Status=\"%s\" State=\"ONLINE\" "
            "SubState=\"IDLE\"",
            ngas_date(now).text, status->success ? "SUCCESS" : "FAILURE");
    write_attribute(out, "HostId", host);
    char *message = must_format("%s%s", status->code, status->message);
    for (char *code = message + strlen(status->code); (code = strstr(code, "NGAMS_"));)
        code[strlen("NGAMS")] = '-';
    write_attribute(out, "Message", message);
    free(message);
    fputs("/>\n", out);
}

static void write_file(FILE *out, const ngas_file *file)
{
    fprintf(out,
            "    <FileStatus FileVersion=\"%" PRId64 "\" FileSize=\"%" PRIu64
            "\" UncompressedFileSize=\"%" PRIu64 "\" Compression=\"NONE\" IngestionDate=\"%s\" "
            "CreationDate=\"%s\" Ignore=\"0\" FileStatus=\"%d0000000\"",
            file->version, file->size, file->size, ngas_date(file->ingested).text,
            ngas_date(file->created).text, file->is_damaged);
    if (file->variant)
        fprintf(out, " Checksum=\"%" PRIu32 "\" ChecksumPlugIn=\"%s\"", file->crc,
                crc_variant_name(file->variant));
    write_attribute(out, "FileId", file->id);
    write_attribute(out, "FileName", file->path);
    write_attribute(out, "Format", file->type);
    fputs("/>\n", out);
}

static void write_disk(FILE *out, const ngas_file *file, const char *host)
{
    fputs("  <DiskStatus Archive=\"\" InstallationDate=\"1970-01-01T00:00:00.000\" Type=\"\" "
          "LogicalName=\"\" SlotId=\"\" Mounted=\"1\" NumberOfFiles=\"0\" AvailableMb=\"0\" "
          "BytesStored=\"0\" Completed=\"0\" Checksum=\"\" TotalDiskWriteTime=\"0\"",
          out);
    write_attribute(out, "DiskId", file->disk);
    write_attribute(out, "HostId", host);
    write_attribute(out, "MountPoint", file->directory);
    fputs(">\n", out);
    write_file(out, file);
    fputs("  </DiskStatus>\n", out);
}

char *ngas_document(const ngas_status *status, int64_t now)
{
    char *text, host[HOST_MOST];
    size_t size;
    snprintf(host, sizeof host, "%s", status->host);
    FILE *out = must_open_text(&text, &size);
    fputs("<?xml version=\"1.0\" ?>\n<NgamsStatus>\n", out);
    write_status(out, status, host, now);
    if (status->file)
        write_disk(out, status->file, host);
    fputs("</NgamsStatus>\n", out);
    fclose(out);
    return text;
}

typedef struct search {
    const char *element, *attribute;
    char *value;
} search;

static void note_element(void *context, const char *name, const char **attributes)
{
    search *wanted = context;
    for (; !wanted->value && *attributes && !strcmp(name, wanted->element); attributes += 2)
        if (!strcmp(*attributes, wanted->attribute))
            wanted->value = must_copy(attributes[1]);
}

/* NGAS writes Latin-1, and does not say so. */
char *ngas_document_value(const char *document, const char *element, const char *attribute)
{
    search wanted = {element, attribute, NULL};
    XML_Parser parser = XML_ParserCreate("ISO-8859-1");
    if (!parser)
        abort(); /* as must_alloc() does */
    XML_SetUserData(parser, &wanted);
    XML_SetStartElementHandler(parser, note_element);
    XML_Parse(parser, document, (int)strlen(document), true);
    XML_ParserFree(parser);
    return wanted.value;
}
