// A matrix product with one thread for each result: for integers, and matrices too thin to tile.
// include threads.wgsl
// include product.wgsl

fn run(thread: u32) {
    let column = thread % params.columns;
    let row = thread / params.columns % params.rows;
    let at = locate(thread / params.columns / params.rows);
    let depth = depth_of_piece(at);
    var total = Value();
    for (var first = 0u; first < depth; first += BATCH) {
        var batch = Value();
        for (var k = first; k < min(first + BATCH, depth); k++) {
            batch = add(batch, mul(a_at(at, row, k), b_at(at, k, column)));
        }
        total = add(total, batch);
    }
    products[thread] = store(total);
}
