package sql

import (
	"reflect"
	"slices"

	pg "github.com/sqlc-dev/oliphant/ast"
)

// statement fills the command, and reports whether n is a statement that it knows.
func (p postgres) statement(node *pg.Node) bool {
	c := p.command
	if c.query = p.query(node); c.query != nil {
		return true
	}
	switch n := pgNode(node).(type) {
	case *pg.ExplainStmt:
		c.needs = append(c.needs, Explain)
		return p.statement(n.Query) || p.needs(Admin)
	case *pg.CopyStmt:
		p.copy(n)
	case *pg.CreateStmt:
		p.definition(Create, n.Relation, n)
	case *pg.IndexStmt:
		p.definition(Alter, n.Relation, n)
	case *pg.AlterTableStmt:
		p.definition(Alter, n.Relation, n)
		p.needsUnless(n.Objtype, Admin)
	case *pg.RenameStmt:
		return p.rename(n)
	case *pg.ViewStmt:
		c.query, c.stores = p.query(n.Query), true
		p.object(Create, n.View)
		if n.Replace {
			p.object(Alter, n.View)
		}
	case *pg.CreateTableAsStmt:
		c.query, c.stores = p.query(n.Query), true
		p.object(Create, n.Into.Rel)
		return c.query != nil
	case *pg.TruncateStmt:
		for _, table := range n.Relations {
			p.object(Truncate, table.GetRangeVar())
		}
		p.destroy(n.Behavior)
	case *pg.DropStmt:
		if !pgIsTable(n.RemoveType) {
			return false
		}
		for _, name := range n.Objects {
			c.objects = append(c.objects, object{op: Drop, path: pgNames(name.GetList().GetItems())})
		}
		p.destroy(n.Behavior)
	default:
		return false
	}
	return true
}

func pgIsTable(kind pg.ObjectType) bool {
	return kind == pg.ObjectType_OBJECT_TABLE || kind == pg.ObjectType_OBJECT_VIEW || kind == pg.ObjectType_OBJECT_MATVIEW
}

func (p postgres) needs(op string) bool {
	p.command.needs = append(p.command.needs, op)
	return true
}

func (p postgres) needsUnless(kind pg.ObjectType, op string) {
	if !pgIsTable(kind) {
		p.needs(op)
	}
}

func (p postgres) object(op string, table *pg.RangeVar) {
	p.command.objects = append(p.command.objects, object{op: op, path: pgPath(table)})
}

func (p postgres) destroy(behavior pg.DropBehavior) {
	p.command.destroys = true
	if behavior == pg.DropBehavior_DROP_CASCADE {
		p.needs(Cascade)
	}
}

func (p postgres) copy(n *pg.CopyStmt) {
	c := p.command
	p.needs(Copy)
	if n.IsProgram {
		p.needs(Admin)
	}
	c.query, c.stores = p.query(n.Query), true
	c.definitions = append(c.definitions, p.expr(n.WhereClause))
	if n.Relation != nil {
		op := Select
		if n.IsFrom {
			op = Insert
		}
		c.objects = append(c.objects, object{op: op, path: pgPath(n.Relation), columns: pgNames(n.Attlist), whole: len(n.Attlist) == 0})
	}
}

func (p postgres) rename(n *pg.RenameStmt) bool {
	switch {
	case pgIsTable(n.RenameType):
		p.object(Create, &pg.RangeVar{Schemaname: n.Relation.Schemaname, Relname: n.Newname})
	case n.RenameType != pg.ObjectType_OBJECT_COLUMN:
		return false
	}
	p.object(Alter, n.Relation)
	return true
}

// definition takes the tables and expressions out of CREATE TABLE, CREATE INDEX or ALTER TABLE.
// A foreign key or LIKE reads another table; to inherit from one, or attach one, alters it.
func (p postgres) definition(op string, table *pg.RangeVar, node any) {
	c := p.command
	p.object(op, table)
	read := map[*pg.RangeVar]bool{}
	pgWalk(reflect.ValueOf(node), func(child any) bool {
		switch n := child.(type) {
		case *pg.Constraint:
			read[n.Pktable] = true
		case *pg.TableLikeClause:
			read[n.Relation] = true
		case *pg.AlterTableCmd:
			p.alteration(n)
		case *pg.RangeVar:
			if read[n] {
				p.object(Select, n)
			} else if n != table {
				p.object(Alter, n)
			}
			return false
		}
		e := p.known(child)
		c.definitions = append(c.definitions, e)
		return e == nil
	})
}

// alteration lets only changes to columns and constraints count as ordinary: the others hand a
// table over, or switch off its triggers and row security.
func (p postgres) alteration(n *pg.AlterTableCmd) {
	if n.Subtype == pg.AlterTableType_AT_DropColumn {
		p.destroy(n.Behavior)
	} else if !slices.Contains([]pg.AlterTableType{
		pg.AlterTableType_AT_AddColumn, pg.AlterTableType_AT_ColumnDefault, pg.AlterTableType_AT_DropNotNull,
		pg.AlterTableType_AT_SetNotNull, pg.AlterTableType_AT_AlterColumnType, pg.AlterTableType_AT_AddConstraint,
		pg.AlterTableType_AT_DropConstraint, pg.AlterTableType_AT_ValidateConstraint, pg.AlterTableType_AT_AddIdentity,
	}, n.Subtype) {
		p.needs(Admin)
	}
}
