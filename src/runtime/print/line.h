/* One line of a call log. */
#ifndef GT_RUNTIME_PRINT_LINE_H
#define GT_RUNTIME_PRINT_LINE_H

#include "base/buffer.h"
#include "base/colour.h"

/* `chosen` is the value of `variable`, or NULL: then it is green where colour suits. */
enum gt_colour gt_line_colour(const char *variable, const char *chosen);

/* Writes the text to stderr in one piece, and empties it. Leading spaces get no colour. */
void gt_line_write(struct gt_buffer *text, enum gt_colour colour);

#endif
