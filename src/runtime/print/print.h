/* The live call logs: --print, and what HIP's variables ask for. None of these changes errno. */
#ifndef GT_RUNTIME_PRINT_PRINT_H
#define GT_RUNTIME_PRINT_PRINT_H

#include "runtime/call.h"

/* Once in each process. Returns whether there is any log. */
bool gt_print_start(void);
/* The calling thread has been given its number. */
void gt_print_new_thread(void);

struct gt_printed {
	int64_t start;
	int64_t thread;
};

struct gt_printed gt_print_entry(const struct gt_call *call);
void gt_print_exit(const struct gt_call *call, struct gt_printed entry);

#endif
