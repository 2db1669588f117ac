#include "relay/store/options.h"

#include <sys/stat.h>

filer_options store_filer_options(const config *settings, const config_line *line,
                                  const char *catalogue_file, issuer *issuing)
{
    mode_t mode = line->store.mode;
    if (mode) /* folders and the manifest follow it */
        umask(~(S_IRWXU | mode | (mode & 0444) >> 2) & 0777);
    return (filer_options){.directory = line->store.directory,
                           .layout = line->store.layout,
                           .manifest = line->store.manifest,
                           .mode = mode,
                           .catalogue = catalogue_file,
                           .relay = settings->name,
                           .queue = settings->queue,
                           .versions = line->store.versions,
                           .line = line,
                           .record = issuer_record,
                           .context = issuing};
}
