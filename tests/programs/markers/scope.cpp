/* A scope ends when an exception leaves it. */
#include <gputape/markers.h>

static void fail()
{
	GPUTAPE_SCOPE("thrower");
	throw 1;
}

int main()
{
	GPUTAPE_SCOPE("main");
	try {
		fail();
	} catch (int) {
		gputape_mark("caught");
	}
}
