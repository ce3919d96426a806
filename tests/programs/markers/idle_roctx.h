/* A test double for AMD's libroctx64, which Debian 12 does not package. Like the real one without a
 * tool, it does nothing. */
#ifndef IDLE_ROCTX_H
#define IDLE_ROCTX_H

#include <stdint.h>

void roctxMarkA(const char *message);
int roctxRangePushA(const char *message);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char *message);
void roctxRangeStop(uint64_t range);

#endif
