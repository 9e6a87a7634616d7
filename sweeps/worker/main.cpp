// Linked once against each target.
#include "sweeps/worker/serve.hpp"

int main() { return ulpwise::serve(ulpwise::open_target); }
