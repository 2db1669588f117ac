/* A list of filed products that `sha256sum -c` reads, from inside the STORE's directory. It has
 * one line for each path: filing a path again changes the digest in that line, which the catalogue
 * finds. The file may be moved away at any time, and a new one is then begun. Once it lists a file
 * that others may not read, they may not read it either. Relays that share it take turns. */
#pragma once

#include "relay/filing/group.h"
#include "relay/records/catalogue.h"

/* Lists those of a group's files that are in place, durably. False, with errno set, if they must be
 * added again; the catalogue's changes must then be dropped. */
bool manifest_add(const char *path, catalogue *rows, const group *files);
