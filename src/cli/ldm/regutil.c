#include "cli/ldm/ldm.h"
#include "relay/config/ldm/home.h"

#include <stdlib.h>

enum { NO_SUCH_ENTRY = 2, SYSTEM_ERROR = 3 };

static bool print_path(const registry *values, const char *path)
{
    const char *text = registry_find(values, path);
    if (text) {
        puts(text);
        return true;
    }
    size_t length = strlen(path);
    length -= length && path[length - 1] == '/';
    bool found = !length;
    for (size_t i = 0; i < values->count; i++) {
        const registry_value *value = &values->values[i];
        if (strncmp(value->path, path, length) == 0 && value->path[length] == '/') {
            printf("%s : %s\n", value->path, value->text);
            found = true;
        }
    }
    return found;
}

static int print_all(const ldm_args *args, const registry *values)
{
    if (!args->count)
        print_path(values, "/");
    int status = 0;
    for (char **path = args->operands; *path; path++) {
        if (print_path(values, *path))
            continue;
        status = NO_SUCH_ENTRY;
        if (!args->flags['q'])
            ldm_log(LDM_ERROR, "No such value or node: \"%s\"", *path);
    }
    return status;
}

/* -R clears LDM's locks on the file, of which there are none here. */
static int run(const ldm_args *args)
{
    char *file = home_registry_file(args->flags['d']);
    bool writes = false;
    for (const char *letter = "bchrstu"; *letter; letter++)
        writes |= args->flags[(int)*letter] != NULL;
    registry values = {0};
    pq_error error;
    int status = 0;
    if (writes) {
        ldm_log(LDM_ERROR, "this regutil only reads: edit %s", file);
        status = LDM_FAILED;
    } else if (registry_read(file, &values, &error) != PQ_OK) {
        status = ldm_fail(&error, SYSTEM_ERROR);
    } else if (!args->flags['R']) {
        status = print_all(args, &values);
    }
    registry_clear(&values);
    free(file);
    return status;
}

const ldm_command regutil_ldm = {"regutil", "b:cd:h:qRrs:t:u:", "[-d folder] [-q] [path...]", -1,
                                 run};
