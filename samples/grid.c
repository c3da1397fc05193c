// A wave on a grid whose every cell is a small block. Nearly all the time goes on sweeping the grid, so
// what counts is where the allocator put the cells. With SCATTER above 1, the cells are allocated in
// strides of that many, which imitates an allocator that places neighbours far apart.
#include "sample.h"

typedef struct {
    double height;
    double speed;
    double stiffness;
} Cell;

static void sweep(Cell** cells, size_t side) {
    for (size_t y = 1; y + 1 < side; ++y) {
        for (size_t i = y * side + 1; i < (y + 1) * side - 1; ++i) {
            const double around = cells[i - 1]->height + cells[i + 1]->height + cells[i - side]->height +
                                  cells[i + side]->height;
            cells[i]->speed += cells[i]->stiffness * (around - 4 * cells[i]->height);
        }
    }
    for (size_t i = 0; i < side * side; ++i) cells[i]->height += cells[i]->speed;
}

int main(int argc, char** argv) {
    const Arguments arguments = {argc, argv, "[SIDE [SWEEPS [SCATTER]]]"};
    const size_t side = argument(arguments, 1, 1000);
    const size_t sweeps = argument(arguments, 2, 25);
    const size_t scatter = argument(arguments, 3, 1);
    Cell** cells = must(calloc(side, side * sizeof *cells));
    for (size_t first = 0; first < scatter; ++first) {
        for (size_t i = first; i < side * side; i += scatter) {
            cells[i] = must(malloc(sizeof(Cell)));
            *cells[i] = (Cell){(double)(i % 7), 0, 0.25};
        }
    }
    for (size_t i = 0; i < sweeps; ++i) sweep(cells, side);
    printf("height in the middle: %.6f\n", cells[side / 2 * side + side / 2]->height);
    for (size_t i = 0; i < side * side; ++i) free(cells[i]);
    free(cells);
    return 0;
}
