#include "relay/status/problems/store_problems.h"

#include "base/alloc.h"

static void report_runs(problems *found, const counter_entry *worker)
{
    const row_run *one = &worker->shown_runs[ROW_RUNS - 1];
    report(found, one->has_hole ? FAULT : WARNING, "run_incomplete", worker->name,
           must_copy("see to its source and the gaps on its way, or send it again with a new "
                     "mtime; it is dropped after two idle days if it has a hole, and otherwise "
                     "after thirty"),
           "%s cannot finish %s, such as %s, which has %s of %s and %s", worker->name,
           show_amount(worker->runs_incomplete, "large file").text, one->id,
           show_size(one->bytes).text, one->total ? show_size(one->total).text : "an unknown size",
           one->has_hole ? "a hole" : "is idle");
}

void check_stored_files(problems *found, const counter_entry *worker)
{
    const char *name = worker->name;
    if (worker->rejected)
        report(found, FAULT, "rejected", name,
               must_copy("pqrelay find has their ids; clear what is in their way, and they move by "
                         "themselves; or move or delete them"),
               "%s has %s under .rejected, whose ids could not be paths", name,
               show_amount(worker->rejected, "file").text);
    if (worker->files_waiting)
        report(found, FAULT, "file_waiting", name,
               must_copy("let the relay write there, and they move into place by themselves"),
               "%s has %s waiting under .rejected for a place that it cannot write to%s%s", name,
               show_amount(worker->files_waiting, "file").text,
               *worker->awaited ? ", such as " : "", worker->awaited);
    if (worker->sets_incomplete)
        report(found, FAULT, "set_incomplete", name,
               remedy_of(worker->short_set, "put that right, and it is filed by itself"),
               "%s has %s: %s", name, show_amount(worker->sets_incomplete, "incomplete set").text,
               cause_of(worker->short_set).text);
    if (worker->command_failing)
        report(found, FAULT, "command_failing", name,
               must_copy("mend the command, whose output is in the log; it is tried again until it "
                         "exits 0, and the later ones wait for it"),
               "%s owes %s, and %s", name, show_amount(worker->commands_owed, "command").text,
               worker->failing_command);
    if (worker->conflicts)
        report(found, WARNING, "conflict", name,
               must_copy("pqrelay find lists them; move each copy away, as it may be the only one, "
                         "and give each source its own folder with layout="),
               "%s has kept %s under .versions in the last week, since a different one had the "
               "same path",
               name, show_amount(worker->conflicts, "file").text);
    if (worker->runs_incomplete)
        report_runs(found, worker);
    if (worker->catalogue_lost)
        report(found, WARNING, "catalogue_lost", name,
               must_copy("rebuild it with pqrelay audit --adopt"),
               "the catalogue of %s was lost or damaged, so earlier files are not known there",
               name);
}
