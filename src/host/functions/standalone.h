/* A rewritten program has no launcher, so the runtime does that part. */
#ifndef GT_HOST_FUNCTIONS_STANDALONE_H
#define GT_HOST_FUNCTIONS_STANDALONE_H

/* `defaults` are NAME=VALUE strings that end with an empty one, for settings that are unset.
 * Only the first call does anything. */
void gt_standalone_start(const char *defaults);

#endif
