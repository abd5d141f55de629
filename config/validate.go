package config

const tokenHint = "set a long random one, such as the output of `openssl rand -hex 32`"

func (c *Config) validate() error {
	r := &report{config: c}
	return joinProblems(r.problems)
}
