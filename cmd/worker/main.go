// Worker dispatches, consumes and supervises messages as its config.yaml says.
package main

import "github.com/messenger/messenger/cli"

func main() {
	cli.Main(nil)
}
