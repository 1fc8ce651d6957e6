from adapters.mongo.connection import Mongo


async def examined(services, lookup, kinds=("keysExamined", "docsExamined")):
    """Index keys and documents, by MongoDB's own profiler."""
    database = services.get(Mongo).database
    await database.command("profile", 2)
    await lookup()
    await database.command("profile", 0)
    operations = await database["system.profile"].find().to_list(None)
    await database["system.profile"].drop()
    assert operations
    return sum(operation.get(kind, 0) for operation in operations for kind in kinds)
