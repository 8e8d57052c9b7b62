"""DynamoDB in memory. It refuses any expression or read that it does not model."""

import operator
import re
import time
from bisect import bisect_right
from functools import partial

from hpc_warden_standin.services.base import Refusal, Service

_COMPARISONS = {"=": operator.eq, ">=": operator.ge, "<=": operator.le}
_MOST_ITEM_BYTES = 400 * 1024
_MOST_PAGE_BYTES = 1024**2
_OUTBOX = ("outbox", "due")


def _value(attribute):
    return float(attribute["N"]) if "N" in attribute else attribute["S"]


def _position(names, item):
    return [_value(item[name]) for name in names]


def _size(item):
    """Names and values, as DynamoDB counts them, but with a number's digits in full."""
    return sum(len(name) + len(str(value)) for name, typed in item.items() for value in typed.values())


def _path(text, params):
    return [params["ExpressionAttributeNames"][part] if part[0] == "#" else part for part in text.split(".")]


def _holder(item, path):
    for name in path[:-1]:
        item = item.get(name, {}).get("M", {})
    return item


class Table:
    def __init__(self, key_names):
        self.key_names, self.items = key_names, {}
        # For the index, which lags: when each item last changed, and what it was before.
        self.earlier = {}

    def key(self, item):
        return tuple(item[name]["S"] for name in self.key_names)

    def set(self, key, item):
        self.earlier[key] = time.time(), self.items.pop(key, None)
        if item:
            self.items[key] = item


class DynamoDb(Service):
    checks_model = True

    def __init__(self, place):
        super().__init__(place)
        self.tables = {}
        self.index_lag = 0

    def _table(self, name):
        if name not in self.tables:
            raise Refusal("ResourceNotFoundException", "Requested resource not found")
        return self.tables[name]

    def _test(self, expression, params):
        if either := re.fullmatch(r"\((.+)\) AND ([^()]+)", expression):
            choices = [self._clause(clause, params) for clause in either[1].split(" OR ")]
            rest = self._test(either[2], params)
            return lambda item: any(test(item) for test in choices) and rest(item)
        tests = [self._clause(clause, params) for clause in expression.split(" AND ")]
        return lambda item: all(test(item) for test in tests)

    def _clause(self, clause, params):
        if absent := re.fullmatch(r"attribute_not_exists\((\w+)\)", clause):
            return lambda item: absent[1] not in item
        if prefixed := re.fullmatch(r"begins_with\((\w+), (:\w+)\)", clause):
            prefix = params["ExpressionAttributeValues"][prefixed[2]]["S"]
            return lambda item: item[prefixed[1]]["S"].startswith(prefix)
        if not (found := re.fullmatch(r"([#\w.]+) ([<>]?=) (:\w+)", clause)):
            raise self.invalid(f"The simulation does not model {clause}")
        path, wanted = _path(found[1], params), _value(params["ExpressionAttributeValues"][found[3]])
        compare = _COMPARISONS[found[2]]
        return lambda item: (own := _holder(item, path).get(path[-1])) is not None and compare(_value(own), wanted)

    def _require(self, item, params):
        if "ConditionExpression" in params and not self._test(params["ConditionExpression"], params)(item or {}):
            raise Refusal("ConditionalCheckFailedException", "The conditional request failed")

    def _consistent(self, params):
        if params.get("ConsistentRead", False) == ("IndexName" in params):
            raise self.invalid("An index has no consistent reads, and the simulation's tables have no others")

    def _put(self, table, item):
        if len(repr(item).encode()) > _MOST_ITEM_BYTES:
            raise self.invalid("Item size has exceeded the maximum allowed size")
        table.set(table.key(item), item)

    def create_table(self, params):
        self.tables[params["TableName"]] = Table([key["AttributeName"] for key in params["KeySchema"]])
        return {}

    def delete_table(self, params):
        del self.tables[params["TableName"]]
        return {}

    def get_item(self, params):
        self._consistent(params)
        table = self._table(params["TableName"])
        return {"Item": table.items.get(table.key(params["Key"]))}

    def batch_get_item(self, params):
        [(name, request)] = params["RequestItems"].items()
        self._consistent(request)
        table = self._table(name)
        keys = [table.key(key) for key in self.at_most(100, request["Keys"])]
        if not keys or len(set(keys)) < len(keys):
            raise self.invalid("Provided list of item keys is empty or contains duplicates")
        # It keeps to no order, and may leave some for later.
        most = max(self.switches.largest_page, len(keys) // 2 + 1)
        found = [table.items[key] for key in reversed(keys[:most]) if key in table.items]
        left = request["Keys"][most:]
        return {"Responses": {name: found}, "UnprocessedKeys": {name: request | {"Keys": left}} if left else {}}

    def put_item(self, params):
        table = self._table(params["TableName"])
        self._require(table.items.get(table.key(params["Item"])), params)
        self._put(table, params["Item"])
        return {}

    def transact_write_items(self, params):
        puts = [each["Put"] for each in self.at_most(100, params["TransactItems"])]
        places = [(table := self._table(put["TableName"]), table.key(put["Item"])) for put in puts]
        if len(set(places)) < len(places):
            raise self.invalid("Transaction request cannot include multiple operations on one item")
        sizes = [_size(put["Item"]) for put in puts]
        if max(sizes) > _MOST_ITEM_BYTES or sum(sizes) > 4 * 1024**2:
            raise self.invalid("Transaction request is too large")
        try:
            for put, (table, key) in zip(puts, places, strict=True):
                self._require(table.items.get(key), put)
        except Refusal as refusal:
            if refusal.code != "ConditionalCheckFailedException":
                raise
            raise Refusal("TransactionCanceledException", "Transaction cancelled") from None
        for put, (table, _) in zip(puts, places, strict=True):
            self._put(table, put["Item"])
        return {}

    def update_item(self, params):
        table = self._table(params["TableName"])
        item = table.items.get(table.key(params["Key"]))
        self._require(item, params)
        for assignment in params["UpdateExpression"].removeprefix("SET ").split(", "):
            target, value = assignment.split(" = ")
            path = _path(target, params)
            _holder(item, path)[path[-1]] = params["ExpressionAttributeValues"][value]
        return {}

    def batch_write_item(self, params):
        [(name, requests)] = params["RequestItems"].items()
        table = self._table(name)
        items = [request.get("PutRequest", {}).get("Item") for request in self.at_most(25, requests)]
        keys = [table.key(item or r["DeleteRequest"]["Key"]) for item, r in zip(items, requests, strict=True)]
        if len(set(keys)) < len(keys):
            raise self.invalid("Provided list of item keys contains duplicates")
        for key, item in zip(keys, items, strict=True):
            self._put(table, item) if item else table.set(key, None)
        return {"UnprocessedItems": {}}

    def scan(self, params):
        self._consistent(params)
        table = self._table(params["TableName"])
        return self._page(map(table.items.get, sorted(table.items)), table.key_names, params)

    def query(self, params):
        self._consistent(params)
        table, expression = self._table(params["TableName"]), params["KeyConditionExpression"]
        if "IndexName" in params:
            names, horizon = (*_OUTBOX, *table.key_names), time.time() - self.index_lag
            shown = (old if at > horizon else table.items.get(key) for key, (at, old) in table.earlier.items())
            items = [{name: item[name] for name in names} for item in shown if item and _OUTBOX[0] in item]
            items.sort(key=partial(_position, names))
        else:
            names, partition = table.key_names, re.match(r"pk = (:\w+)", expression)[1]
            partition = params["ExpressionAttributeValues"][partition]["S"]
            items = map(table.items.get, sorted(key for key in table.items if key[0] == partition))
        return self._page(filter(self._test(expression, params), items), names, params)

    def _page(self, items, names, params):
        """A page ends after 1 MB has been read, however little of that a filter lets through."""
        found, position = list(items), partial(_position, names)
        if start := params.get("ExclusiveStartKey"):
            found = found[bisect_right(found, position(start), key=position) :]
        is_wanted = self._test(params["FilterExpression"], params) if "FilterExpression" in params else bool
        page, size = [], 0
        for item in found:
            size += _size(item)
            page += [item] * is_wanted(item)
            if size >= _MOST_PAGE_BYTES or len(page) == self.switches.largest_page:
                return {"Items": page, "LastEvaluatedKey": {name: item[name] for name in names}}
        return {"Items": page}
