#include "idle_roctx.h"

void roctxMarkA(const char *message)
{
	(void)message;
}

int roctxRangePushA(const char *message)
{
	return !message;
}

int roctxRangePop(void)
{
	return 0;
}

uint64_t roctxRangeStartA(const char *message)
{
	return !message;
}

void roctxRangeStop(uint64_t range)
{
	(void)range;
}
