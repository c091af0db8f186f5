// What a thread moves at once. Copies do not look inside it, so one WORD serves every type of its size.
#ifndef WORD
#define WORD float
#endif
