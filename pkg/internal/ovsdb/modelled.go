package ovsdb

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ovn-kubernetes/libovsdb/model"
	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/ovn-kubernetes/libovsdb/updates"
)

// modelledTable has libovsdb decode a table that shares a stream with Streamed ones.
type modelledTable struct {
	name   string
	fitted *fitted
	db     model.DatabaseModel
	rows   map[string]Model
}

// databaseModel leaves out the schema's indexes. Nobody searches by them, and
// they would need every indexed column of every schema in our models.
func databaseModel(schema wire.DatabaseSchema, models map[string]Model) (model.DatabaseModel, error) {
	all := schema.Tables
	schema.Tables = map[string]wire.TableSchema{}
	for name := range models {
		table := all[name]
		table.Indexes = nil
		schema.Tables[name] = table
	}
	clientModel, err := model.NewClientDBModel(schema.Name, models)
	if err != nil {
		return model.DatabaseModel{}, err
	}
	db, errs := model.NewDatabaseModel(schema, clientModel)
	return db, errors.Join(errs...)
}

func (t *modelledTable) update(s *scanner, id string) (_ Change, changed bool) {
	text := s.raw()
	if s.err != nil {
		return Change{}, false
	}
	change, err := t.apply(id, text)
	if err != nil {
		s.fail(fmt.Errorf("lost an update of %s row %.40s: %.300s", t.name, id, err.Error()))
	}
	return change, change.Row != nil
}

// apply returns no row if the update changes nothing.
func (t *modelledTable) apply(id string, text []byte) (Change, error) {
	var update wire.RowUpdate2
	if err := json.Unmarshal(text, &update); err != nil {
		return Change{}, err
	}
	old, known := t.rows[id]
	switch isNew := update.Initial != nil || update.Insert != nil; {
	case known == isNew:
		return Change{}, errors.New("it does not fit what came before")
	case known && update.Modify == nil:
		delete(t.rows, id)
		return Change{Row: t.fitted.restore(t.name, old), Deleted: true}, nil
	}
	var result updates.ModelUpdates
	if err := result.AddRowUpdate2(t.db, t.name, id, old, update); err != nil {
		return Change{}, err
	}
	row := result.GetModel(t.name, id)
	if row == nil {
		return Change{}, nil
	}
	t.rows[id] = row
	return Change{Row: t.fitted.restore(t.name, row)}, nil
}
