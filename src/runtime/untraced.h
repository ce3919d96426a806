/* Calls that this build cannot trace: to a function that is newer than its description, or to a
 * second copy of a vendor's library. The program gets a thunk, which says so when it is called. */
#ifndef GT_RUNTIME_UNTRACED_H
#define GT_RUNTIME_UNTRACED_H

#define GT_UNTRACED_THUNKS 2048
#define GT_UNTRACED_THUNK_SIZE 16

#ifndef __ASSEMBLER__
#include "base/error.h"
#include "runtime/api.h"

/* Makes the tape incomplete, and a recording doubtful. */
void gt_untraced_note(const char *format, ...) GT_PRINTF(1, 2);

/* The API whose functions are named like this one, if all of them should be traced; or NULL. */
struct gt_api *gt_untraced_api_of(const char *name);

/* What to give the program in place of `target`, a function of the API's library. */
void *gt_untraced_thunk(const struct gt_api *api, const char *name, void *target);
/* The same for an import, which the loader may yet bind to some other library. */
void *gt_untraced_import_thunk(const struct gt_api *api, const char *name, void *target);
#endif

#endif
