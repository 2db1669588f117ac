#include "cli/common/walk.h"
#include "cli/common/whole_files.h"
#include "pq/reader.h"
#include "relay/common/log.h"

#include <stdio.h>
#include <unistd.h>

static const cli_option options[] = {
    {"follow", 0, NULL, "go on with new products as they come"},
    {0},
};

static void complain(const char *message)
{
    log_error("%s", message);
}

static bool print_content(void *context, pq_reader *reader, const pq_product *product)
{
    whole_file file;
    if (!whole_files_add(context, product, &file))
        return true;
    if (!file.content) {
        pq_reader_rest(reader);
        return fflush(stdout) == 0 && whole_file_copy(&file, STDOUT_FILENO, NULL);
    }
    if (product->info.size > WALK_OUTPUT)
        pq_reader_narrow(reader);
    return fwrite(product->content, 1, product->info.size, stdout) == product->info.size;
}

static int run(const cli_args *args)
{
    whole_files files = {.complain = complain};
    product_walk walk = {.follow = cli_flag(args, "follow"),
                         .contents = true,
                         .visit = print_content,
                         .context = &files};
    int status = walk_open(args, &walk);
    if (status == EXIT_DONE)
        status = walk_run(&walk);
    whole_files_end(&files);
    if (status == EXIT_DONE && (walk.incomplete || files.broken))
        status = EXIT_FAILED;
    walk_close(&walk);
    return status;
}

const cli_command cat_command = {
    .name = "cat",
    .summary = "write the contents of products to stdout, oldest first",
    .details = "Each is verified first. If a selected one is damaged, or is evicted before its\n"
               "turn, the rest are still written, and the exit status is 1. A file in segments\n"
               "is gathered under $TMPDIR or /var/tmp, and written only once it is whole.",
    .example = "pqrelay cat -q queue -p '^night1/scan7\\.fits$' > scan7.fits",
    .options = {cli_queue_options, cli_select_options, options},
    .run = run,
};
