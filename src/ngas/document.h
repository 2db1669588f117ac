/* NGAS's status document: the XML of every reply but a file or a table. */
#pragma once

#include "ngas/crc.h"

/* How messages begin. Clients act on these words. */
#define NGAS_BAD_FILE "NGAMS_ER_DAPI_BAD_FILE:4003:ERROR: " /* a folder client stops trying */
#define NGAS_ILLEGAL "NGAMS_ER_ILL_REQ:4017:ERROR: "
#define NGAS_UNAVAILABLE "NGAMS_ER_UNAVAIL_FILE:4019:ERROR: "
#define NGAS_AVAILABLE "NGAMS_INFO_FILE_AVAIL:4029:INFO: "
#define NGAS_SOUND "NGAMS_INFO_FILE_OK:4056:INFO: " /* a folder client deletes its copy */
#define NGAS_DAMAGED "NGAMS_ER_FILE_NOK:4057:ERROR: "
#define NGAS_WOULD_ACCEPT "NGAMS_INFO_ARCH_REQ_OK:4068:INFO: "

#define NGAS_BYTES_TYPE "application/octet-stream"

/* One version of a file. */
typedef struct ngas_file {
    const char *id, *type;
    const char *disk, *directory, *path; /* the path is below the directory */
    int64_t version, ingested, created;
    uint64_t size;
    crc_variant variant; /* CRC_NONE: its CRC is not known */
    uint32_t crc;
    bool is_damaged;
} ngas_file;

typedef struct ngas_status {
    bool success;
    const char *host;
    const char *code;      /* one of the above, or "" */
    const char *message;   /* any text: it cannot pass for a code */
    const ngas_file *file; /* may be NULL */
} ngas_status;

/* In ASCII, for free(). */
char *ngas_document(const ngas_status *status, int64_t now);

/* An attribute of the first such element in a peer's document, for free(); NULL if it has none. */
char *ngas_document_value(const char *document, const char *element, const char *attribute);
