package lidtest

// EvidenceFiles are a policy, p.yaml, and its source. The tool "mail" is unlocked once for each number
// that is submitted as its task, as fast as they come.
func EvidenceFiles() map[string]string {
	return map[string]string{"tasks.db": "", "p.yaml": `
limits: {submissions: {per_second: 100000}}
sources: {db: {sql: "sqlite:tasks.db"}}
evidence:
  - name: late
    unlocks: {tool: mail}
    submit: [task]
    facts: {task: {source: db, query: "select cast(:task as integer) as id"}}
    checks: [{expect: facts.task.id == args.task}]
    consume: {kind: task, id: facts.task.id}`}
}
