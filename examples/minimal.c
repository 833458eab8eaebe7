#include <jobmeter.h>
#include <stdio.h>

int main(void) {
    double sum = 0;
    jobmeter_begin("sum");
    for (long n = 1; n <= 200000000; ++n) sum += 1.0 / n;
    jobmeter_end("sum");
    printf("%f\n", sum);
}
