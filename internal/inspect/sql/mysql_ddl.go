package sql

import (
	"slices"

	my "github.com/sqlc-dev/marino/ast"
)

// statement fills the command, and reports whether node is a statement that it knows.
func (m mysql) statement(node my.Node) bool {
	c := m.command
	if c.query = m.query(node); c.query != nil {
		return true
	}
	switch n := node.(type) {
	case *my.ExplainStmt:
		c.needs = append(c.needs, Explain)
		if _, describes := n.Stmt.(*my.ShowStmt); describes {
			c.needs = []string{Show}
		} else if !m.statement(n.Stmt) {
			c.needs = append(c.needs, Admin)
		}
	case *my.CreateTableStmt:
		c.query, c.stores = m.query(n.Select), true
		n.Select = nil
		m.options(n.Options, n.Partition)
		m.definition(Create, n.Table, n)
	case *my.CreateIndexStmt:
		m.definition(Alter, n.Table, n)
	case *my.AlterTableStmt:
		for _, spec := range n.Specs {
			m.alteration(spec)
		}
		m.definition(Alter, n.Table, n)
	case *my.CreateViewStmt:
		c.query, c.stores = m.query(n.Select), true
		m.object(Create, n.ViewName)
		if n.OrReplace {
			m.object(Alter, n.ViewName)
		}
	case *my.DropIndexStmt:
		m.object(Alter, n.Table)
	case *my.RenameTableStmt:
		for _, rename := range n.TableToTables {
			m.object(Alter, rename.OldTable)
			m.object(Create, rename.NewTable)
		}
	case *my.TruncateTableStmt:
		c.destroys = true
		m.object(Truncate, n.Table)
	case *my.DropTableStmt:
		c.destroys = true
		m.object(Drop, n.Tables...)
	default:
		return false
	}
	return true
}

func (m mysql) object(op string, tables ...*my.TableName) {
	for _, table := range tables {
		m.command.objects = append(m.command.objects, object{op: op, path: myPath(table)})
	}
}

func (m mysql) definition(op string, table *my.TableName, node my.Node) {
	m.object(op, table)
	node.Accept(myVisitor(func(child my.Node) bool {
		switch n := child.(type) {
		case *my.TableName:
			if n != table {
				m.object(Select, n)
			}
		case *my.ColumnOption:
			if n.Refer != nil {
				m.object(Select, n.Refer.Table)
			}
		case my.ExprNode:
			m.command.definitions = append(m.command.definitions, m.expr(n))
			return false
		}
		return true
	}))
}

func (m mysql) alteration(spec *my.AlterTableSpec) {
	c := m.command
	m.options(spec.Options, spec.Partition)
	switch spec.Tp {
	case my.AlterTableDropColumn:
		c.destroys = true
	case my.AlterTableRenameTable:
		m.object(Create, spec.NewTable)
		spec.NewTable = nil
	case my.AlterTableOption, my.AlterTableAddColumns, my.AlterTableAddConstraint, my.AlterTableDropPrimaryKey,
		my.AlterTableDropIndex, my.AlterTableDropForeignKey, my.AlterTableModifyColumn, my.AlterTableChangeColumn,
		my.AlterTableRenameColumn, my.AlterTableAlterColumn, my.AlterTableRenameIndex, my.AlterTableDropCheck,
		my.AlterTableLock, my.AlterTableAlgorithm:
	default:
		c.needs = append(c.needs, Admin)
	}
}

// options lets only plain tables count as ordinary: other engines and options make a table of a
// file, of other tables or of another server's.
func (m mysql) options(options []*my.TableOption, partitions *my.PartitionOptions) {
	plain := partitions == nil
	for _, option := range options {
		switch option.Tp {
		case my.TableOptionEngine:
			plain = plain && slices.Contains([]string{"innodb", "myisam", "aria", "memory"}, lower(option.StrValue))
		case my.TableOptionCharset, my.TableOptionCollate, my.TableOptionComment, my.TableOptionAutoIncrement, my.TableOptionRowFormat:
		default:
			plain = false
		}
	}
	if !plain {
		m.command.needs = append(m.command.needs, Admin)
	}
}
