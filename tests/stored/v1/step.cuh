#define FIRST 0
