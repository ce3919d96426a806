#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void gt_error_set(struct gt_error *err, const char *format, ...)
{
	struct gt_error next; /* The arguments may quote the old message. */
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(next.message, sizeof(next.message), format, arguments);
	va_end(arguments);
	*err = next;
}
