package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
)

var node = cmp.Or(os.Getenv("BENCH_NODE"), "node")

const smallLocalQueue, largeLocalQueue = 500, 2000

// graphile is Graphile Worker with a local queue of the given size. The best
// size depends on the workload, so more than one takes part.
//
// The local queue is safe with keys too: in this version a batched fetch keeps
// only the first job of each named queue. The keyed workload checks that.
func graphile(localQueue int) contender {
	size := strconv.Itoa(localQueue)
	return contender{
		name:    "graphile-" + size,
		can:     onPostgres | consuming | keys,
		variant: localQueue != smallLocalQueue,
		command: []string{node, "graphile/serve.js", size},
		prepare: installGraphile,
	}
}

func installGraphile() error {
	if exec.Command(node, "-e", "process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)").Run() != nil {
		return errors.New("it needs Node 22 or newer: put that on PATH, set BENCH_NODE to its path, or choose other -contenders")
	}
	if _, err := os.Stat("graphile/node_modules/graphile-worker"); err == nil {
		return nil
	}
	if out, err := exec.Command("npm", "ci", "--prefix", "graphile", "--ignore-scripts", "--no-audit").CombinedOutput(); err != nil {
		return fmt.Errorf("npm ci: %w\n%s", err, out)
	}
	return nil
}
